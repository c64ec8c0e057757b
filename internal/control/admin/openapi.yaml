openapi: 3.0.3
info:
  title: weir admin API
  version: "1"
  description: >-
    Served on --admin-listen. Every route takes the admin token. Those marked
    x-admin-only refuse any other with 403, and those marked x-operator take an
    operator's too. The rest also take a moderator's. A body is one JSON object of at
    most 1 MiB. A DELETE may have one too, with a reason for the audit trail.
    Answers may gain fields.
servers: [{url: "http://127.0.0.1:9090"}]
security: [{token: []}]
paths:
  /v1/applications:
    get:
      summary: List applications by id
      parameters:
        - {name: search, in: query, description: "Part of the id, name or owner, in any letter case", schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/Applications"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/applications/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: Get an application
      responses:
        "200": {$ref: "#/components/responses/Application"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Register or change an application
      description: A field that is left out keeps its value, and an empty one clears it.
      x-admin-only: true
      requestBody:
        content:
          application/json:
            schema: {allOf: [$ref: "#/components/schemas/Edit", $ref: "#/components/schemas/Reason"]}
      responses:
        "200": {$ref: "#/components/responses/Application"}
        "201": {$ref: "#/components/responses/Application"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Remove an application and its keys
      x-admin-only: true
      responses:
        "204": {description: Removed}
        default: {$ref: "#/components/responses/Problem"}
  /v1/import:
    post:
      summary: Register or change up to 500 applications, all or none
      x-admin-only: true
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                applications: {type: array, maxItems: 500, items: {$ref: "#/components/schemas/Edit"}}
                reason: {type: string}
      responses:
        "200":
          description: What was done
          content:
            application/json:
              schema:
                type: object
                properties:
                  created: {type: integer}
                  updated: {type: integer}
                  unchanged: {type: integer}
                  unknown_tiers: {type: array, items: {type: string}, description: "Stored, but not in the policy"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/verifications:
    get:
      summary: List the applications with a pending request, longest waiting first
      parameters: [$ref: "#/components/parameters/after", $ref: "#/components/parameters/limit"]
      responses:
        "200": {$ref: "#/components/responses/Applications"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/applications/{id}/verification/approve:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      summary: Give the policy's verification tier. 409 unless the owner has asked
      description: The owner is shown the reason
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Application"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/applications/{id}/verification/reject:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      summary: Turn down a pending request. The reason is required
      description: The owner is shown the reason
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Application"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/applications/{id}/verification/revoke:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      summary: Return a verified application to the tier that it had before
      description: The owner is shown the reason
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Application"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/applications/{id}/keys:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      summary: List an application's API keys
      parameters: [$ref: "#/components/parameters/after", $ref: "#/components/parameters/limit"]
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Key"}}, next: {$ref: "#/components/schemas/Next"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Issue an API key
      x-admin-only: true
      requestBody: {$ref: "#/components/requestBodies/Name"}
      responses:
        "201": {description: The key, content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/applications/{id}/keys/{key}:
    parameters:
      - $ref: "#/components/parameters/id"
      - {name: key, in: path, required: true, description: The key's id, schema: {type: string}}
    delete:
      summary: Revoke an API key
      x-admin-only: true
      responses:
        "204": {description: Revoked}
        default: {$ref: "#/components/responses/Problem"}
  /v1/moderators:
    get:
      summary: List moderators
      x-admin-only: true
      parameters: [$ref: "#/components/parameters/after", $ref: "#/components/parameters/limit"]
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Moderator"}}, next: {$ref: "#/components/schemas/Next"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Make a moderator's token. The name is required
      x-admin-only: true
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {name: {type: string, maxLength: 256}, role: {$ref: "#/components/schemas/Role"}, reason: {type: string}}}
      responses:
        "201": {description: The moderator, content: {application/json: {schema: {$ref: "#/components/schemas/Moderator"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/moderators/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    delete:
      summary: Revoke a moderator's token and sessions
      x-admin-only: true
      responses:
        "204": {description: Revoked}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit:
    get:
      summary: List changes, newest first
      parameters:
        - {name: application, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Entry"}}, next: {$ref: "#/components/schemas/Next"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/overrides:
    get:
      summary: List the overrides in force, newest first, without the policy file's
      parameters:
        - {name: search, in: query, description: Text in whom they name, schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Override"}}, next: {$ref: "#/components/schemas/Next"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Block or exempt a caller, or give them a tier or other limits
      x-operator: true
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Override"}}}
      responses:
        "201":
          description: The override. Every node has it within 2 seconds
          content: {application/json: {schema: {$ref: "#/components/schemas/Override"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/overrides/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    delete:
      summary: Remove an override
      x-operator: true
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "204": {description: Removed}
        default: {$ref: "#/components/responses/Problem"}
  /v1/budgets:
    get:
      summary: Look up a caller's budgets, without charging
      description: Any other part of a key is a parameter of its own, such as value.org=acme or path.project=maps
      parameters:
        - {name: application, in: query, schema: {type: string}}
        - {name: person, in: query, schema: {type: string}}
        - {name: address, in: query, description: In place of both, schema: {type: string}}
        - {name: budget, in: query, description: Only this category or budget, schema: {type: string}}
        - {name: tier, in: query, description: In place of the registered or assigned one, schema: {type: string}}
      responses:
        "200":
          description: Every limit that counts the principal
          content:
            application/json:
              schema:
                type: object
                properties:
                  principal: {$ref: "#/components/schemas/Principal"}
                  tier: {type: string}
                  budgets: {type: array, items: {$ref: "#/components/schemas/Budget"}}
                  edge: {type: array, items: {$ref: "#/components/schemas/Budget"}, description: What the caller's address has left at this node's edge}
                  summary: {type: string, description: "Whether the caller is refused and by what, in a sentence for people"}
                  healthy: {type: boolean, description: "True only for a caller who is exempt, or known to have room everywhere"}
                  counted: {type: boolean, description: Whether anything is spent under this very name}
                  related: {type: array, items: {$ref: "#/components/schemas/Principal"}, description: Recent principals that may be the one that was meant}
                  overrides: {type: array, items: {type: string}, description: "Those that match, the one that wins first"}
                  notes: {type: array, items: {type: string}, description: Why the limits shown may not be those in force}
        default: {$ref: "#/components/responses/Problem"}
  /v1/budgets/reset:
    post:
      summary: Give a principal fresh budgets, or reset one
      x-operator: true
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Principal"
                - $ref: "#/components/schemas/Reason"
                - type: object
                  properties:
                    budget: {type: string, description: Only this category or budget}
                    keep_quotas: {type: boolean, description: Leave quotas spent. Without it they are refunded}
                    values: {type: object, additionalProperties: {type: string}, example: {org: acme, path.project: maps}}
      responses:
        "204": {description: Reset}
        default: {$ref: "#/components/responses/Problem"}
  /v1/usage:
    get:
      summary: List what each key of a metered budget was served, over the whole fleet
      parameters:
        - {name: budget, in: query, required: true, schema: {type: string}, description: A category or a named budget}
        - {name: period, in: query, schema: {type: string}, description: "Such as 2026-12. Default: the present one of its longest quota, or this month"}
        - {name: since, in: query, schema: {type: string, format: date}, description: "The first day, in place of a period"}
        - {name: until, in: query, schema: {type: string, format: date}, description: "The last day. Default: today"}
        - {name: by, in: query, schema: {type: string, enum: [day, model]}, description: "Splits each key's total. A key's parts are all on one page, even past the limit"}
        - {name: partial, in: query, schema: {type: boolean}, description: "Lists what this database has. Without it, a ledger that is known to lack something gives 409"}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page of them
          content:
            application/json:
              schema:
                type: object
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Total"}}
                  next: {$ref: "#/components/schemas/Next"}
                  parts: {type: array, items: {type: string}, description: "The parts that the budget's keys are expected to have"}
                  tokens: {type: boolean, description: "Whether the budget counts a language model's tokens"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/history:
    get:
      summary: Get the fleet's outcomes over time
      parameters: [{name: hours, in: query, schema: {type: integer, default: 1, minimum: 1, maximum: 8784}}]
      responses:
        "200":
          description: By category. The edge is "(edge)", and requests with no category are under ""
          content:
            application/json:
              schema:
                type: object
                properties:
                  categories: {type: object, additionalProperties: {$ref: "#/components/schemas/Timeline"}}
                  budgets: {type: object, additionalProperties: {$ref: "#/components/schemas/Timeline"}}
                  most_refused: {type: array, items: {$ref: "#/components/schemas/Refusal"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/shadow:
    get:
      summary: Review each budget, trial and resource in shadow
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Review"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/calibration:
    get:
      summary: Calibrate the limits from the fleet's demand
      description: It is 409 until a request has come.
      parameters:
        - {name: headroom, in: query, schema: {type: number, default: 1.4, minimum: 1, maximum: 100}}
      responses:
        "200":
          description: What `weir calibrate --json` prints, and the policy with the recommendations in shadow
          content:
            application/json:
              schema: {type: object, additionalProperties: true, properties: {policy: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/status:
    get:
      summary: Get this node's health
      responses:
        "200": {description: The status, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/openapi.yaml:
    get:
      summary: Get this file
      responses:
        "200": {description: OpenAPI, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, description: The application's id, schema: {type: string, maxLength: 256}}
    after: {name: after, in: query, description: The next of the page before, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, default: 100, minimum: 1, maximum: 1000}}
  requestBodies:
    Reason:
      content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}
    Name:
      content: {application/json: {schema: {type: object, properties: {name: {type: string, maxLength: 256}, reason: {type: string}}}}}
  responses:
    Application:
      description: The application
      content: {application/json: {schema: {$ref: "#/components/schemas/Application"}}}
    Applications:
      description: A page
      content:
        application/json:
          schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Application"}}, next: {$ref: "#/components/schemas/Next"}}}
    Problem:
      description: >-
        400 faulty input, 401 unknown token, 403 not for this role, 404 no such thing, 409 not in this state,
        413 too large, 429 too many wrong tokens, 501 --database off, 503 the database or Redis is unavailable
      content:
        application/problem+json:
          schema:
            type: object
            properties:
              type: {type: string}
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
              error: {type: object, properties: {type: {type: string}, code: {type: string}, message: {type: string}}}
  schemas:
    Next: {type: string, description: Absent on the last page}
    Time: {type: string, format: date-time}
    Reason: {type: object, properties: {reason: {type: string, maxLength: 2000, description: For the audit trail}}}
    Principal: {type: object, properties: {application: {type: string}, person: {type: string}, address: {type: string}}}
    Edit:
      type: object
      properties:
        id: {type: string, maxLength: 256}
        name: {type: string, maxLength: 256}
        owner: {type: string, maxLength: 256, description: "A person, as the policy's identity names them"}
        tier: {type: string, maxLength: 256}
    Application:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        owner: {type: string}
        tier: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        verification:
          type: object
          properties:
            state: {type: string, enum: [none, pending, approved, rejected, revoked]}
            note: {type: string}
            reason: {type: string}
            asked_at: {$ref: "#/components/schemas/Time"}
            decided_at: {$ref: "#/components/schemas/Time"}
    Key:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        revoked_at: {$ref: "#/components/schemas/Time"}
        key: {type: string, description: Only as it is issued}
    Role: {type: string, enum: [moderator, operator], default: moderator, description: "An operator can also reset budgets, and add and remove overrides"}
    Moderator:
      type: object
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        created_at: {$ref: "#/components/schemas/Time"}
        token: {type: string, description: Only as it is made}
    Entry:
      type: object
      properties:
        id: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        actor: {type: string, description: '"admin", "moderator NAME", "operator NAME" or "owner PERSON"'}
        action: {type: string, example: verification.approve}
        application: {type: string}
        detail: {type: string}
        reason: {type: string}
    Override:
      type: object
      additionalProperties: {type: string, description: "A value, in a field such as value.org"}
      properties:
        id: {type: string, readOnly: true}
        application: {type: string, maxLength: 256}
        person: {type: string, maxLength: 256}
        address: {type: string, example: 10.0.0.0/8}
        block: {type: boolean}
        exempt: {type: boolean}
        tier: {type: string}
        limits: {type: object, additionalProperties: {type: string}, example: {default: 600/minute}}
        month_starts: {type: integer, minimum: 1, maximum: 31, description: The day on which monthly quotas turn}
        until: {type: string, description: "A time, or a date that lasts to its end"}
        reason: {type: string, maxLength: 2000}
        actor: {type: string, readOnly: true}
        created_at: {type: string, format: date-time, readOnly: true}
    Budget:
      type: object
      properties:
        category: {type: string, description: Empty for a named budget}
        budget: {type: string}
        key: {type: string, example: value.org=acme}
        mode: {type: string, enum: [enforce, shadow]}
        trial: {type: boolean}
        limit: {type: string, example: 60/minute}
        capacity: {type: integer}
        remaining: {type: integer}
        reset: {type: integer, description: Seconds}
    Total:
      type: object
      properties:
        budget: {type: string}
        period: {type: string}
        day: {type: string, format: date, description: With by=day}
        key: {type: string}
        parts: {type: object, additionalProperties: {type: string}, description: "The key's parts, by their names in per"}
        used: {type: integer}
        quota: {type: integer, nullable: true, description: "The count in force now, or null if the key has none for such a period"}
        model: {type: string, description: With by=model}
        input: {type: integer, description: "Tokens, without the cached ones. These four are there for a language model's answers, or with by=model"}
        cached: {type: integer}
        output: {type: integer}
        estimated: {type: integer}
    Counts: {type: object, properties: {allowed: {type: integer}, refused: {type: integer}, would_refuse: {type: integer}}}
    Timeline:
      type: object
      properties:
        start: {$ref: "#/components/schemas/Time"}
        step_seconds: {type: integer}
        steps: {type: array, items: {$ref: "#/components/schemas/Counts"}}
        total: {$ref: "#/components/schemas/Counts"}
    Refusal:
      type: object
      properties:
        principal: {$ref: "#/components/schemas/Principal"}
        category: {type: string}
        budget: {type: string}
        key: {type: string}
        by: {type: string, enum: [block, identity, path, key, store], description: Set for refusals that were not by a limit}
        requests: {type: integer}
        last: {$ref: "#/components/schemas/Time"}
    Review:
      type: object
      properties:
        category: {type: string}
        budget: {type: string}
        trial: {type: boolean}
        algorithm: {type: string}
        limit: {type: string}
        tiers: {type: object, additionalProperties: {type: string}}
        resource: {type: string, description: "Set in the review of a resource, whose category, algorithm and limit are empty"}
        guards: {type: string, example: "timeout: 10s"}
        verdict: {type: string, enum: [no_traffic, refuses, unknown, too_early, safe], description: "Of the edits alone, from what was seen under the policy as it is now. It is unknown if nothing would be refused but there are overlaps or ended_overrides"}
        ended_overrides: {type: array, items: {type: string}, description: Up to 10 exemptions and raises in the registry that may have hidden refusals before they ended}
        overlaps:
          description: Other budgets in shadow that would have refused requests first, which these limits therefore did not count
          type: array
          items: {type: object, properties: {category: {type: string}, budget: {type: string}, requests: {type: integer, description: At most}}}
        first: {$ref: "#/components/schemas/Time"}
        last: {$ref: "#/components/schemas/Time"}
        hours: {type: integer, description: How many different hours had a request}
        requests: {type: integer}
        would_refuse: {type: integer}
        principals: {type: integer}
        most: {type: array, items: {$ref: "#/components/schemas/Refusal"}}
        timeline: {$ref: "#/components/schemas/Timeline"}
        edits:
          description: Changes to the policy that enforce it. from and to are YAML. An empty from adds the field, and an empty to removes it
          type: array
          items: {type: object, properties: {line: {type: integer}, field: {type: string}, from: {type: string}, to: {type: string}}}
    Health: {type: object, properties: {kind: {type: string}, available: {type: boolean}}}
    Status:
      type: object
      properties:
        node: {type: string}
        version: {type: string}
        store: {$ref: "#/components/schemas/Health"}
        database: {$ref: "#/components/schemas/Health"}
        fallbacks: {type: integer, description: Decisions that Redis has not made}
        backlog: {type: integer, description: Keys that have spent something that Redis has yet to be told of}
        policy_loaded_at: {$ref: "#/components/schemas/Time"}
        reload_error: {type: string}
        failing_receivers:
          type: array
          description: Those that are not taking their notices
          items: {type: object, properties: {receiver: {type: string}, retried: {type: integer}, given_up: {type: integer}, error: {type: string}}}
        resources:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              breaker: {type: string, enum: [closed, open, half_open]}
              in_flight: {type: integer}
              shadow: {type: boolean}
              places: {type: integer, description: "Its max_in_flight, or what auto has found. 0 for no limit"}
              auto: {type: boolean}
              queued: {type: integer}
              keys: {type: integer, description: How many have a request in it or in its queue}
              busiest:
                type: array
                description: The five of those that have the most
                items:
                  type: object
                  properties:
                    key: {type: object}
                    in_flight: {type: integer}
                    queued: {type: integer}
                    waited: {type: number, description: Seconds for which the oldest has been queued}
