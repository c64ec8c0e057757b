version: 1
categories:
  default: {limit: 9/minute}
  chat: {limit: 9/minute;3 in flight}
budgets:
  unbounded: {limit: 900/minute, settle: {from: llm}}
  by-path: {limit: 900/minute, categories: chat, settle: {from: json.usage.total_tokens}}
routes:
  - {match: /chat, category: chat}
#> p.yaml:6: budgets.unbounded.settle: nothing bounds how many requests of "default" can be unsettled at once, and each may cost far more than its reserve: add a limit such as "3 in flight"
#> p.yaml:7: budgets.by-path.settle.from: json.usage.total_tokens is missing from most streams and from all of Anthropic's answers, which then cost only the reserve: for a language model write "from: llm"
