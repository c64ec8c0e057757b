version: 1
budgets:
  a:
    limit: 100/minute
    settle: {reserve: 500, from: [usage.total_tokens, json.a + json.b, header.X, header.X]}
  b:
    limit: 100/minute
    settle: {reserve: -1, keep_on: [4xx, 700], form: json.a}
  c:
    limit: 100/minute
    settle: {keep_on: []}
#> p.yaml:5: budgets.a.settle.reserve: a reserve of 500 can never fit the limits: lower it, or raise them
#> p.yaml:5: budgets.a.settle.from[0]: "usage.total_tokens" is not a place in an answer: write llm for a language model's tokens, or header.NAME or json.PATH, as in json.meta.cost
#> p.yaml:5: budgets.a.settle.from[1]: "json.a + json.b" is not a path: join up to 16 names by dots, as in json.usage.total_tokens, and make a list of several to add them up
#> p.yaml:5: budgets.a.settle.from[3]: header.X is listed twice, and would count twice: keep one
#> p.yaml:8: budgets.b.settle.reserve: must be a whole number from 0 to 1000000000, not "-1"
#> p.yaml:8: budgets.b.settle.keep_on[0]: must be a whole number from 100 to 599, not "4xx"
#> p.yaml:8: budgets.b.settle.keep_on[1]: must be a whole number from 100 to 599, not "700"
#> p.yaml:8: budgets.b.settle.form: unknown field; did you mean "from"?
#> p.yaml:11: budgets.c.settle.keep_on: is empty: list the statuses that keep the charge, as in [401, 403], or remove it
