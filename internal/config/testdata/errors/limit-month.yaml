version: 1
categories:
  read:
    limit: 60/month
#> p.yaml:4: categories.read.limit: "60/month": months differ in length: write "30 days"
