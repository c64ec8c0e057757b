version: 1
client_address_header: X Real IP
#> p.yaml:2: client_address_header: "X Real IP" is not a header's name: write one such as X-User-Id
