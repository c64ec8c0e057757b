version: 1
categories:
  read: {limit: 10/second, 60/minute}
#> p.yaml:3: categories.read."60/minute": unknown field: inside { } a comma starts the next field, so put quotes around a value that has one
