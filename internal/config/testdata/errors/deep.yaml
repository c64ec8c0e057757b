version: 1
routes: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]
#> p.yaml:2: nested more than 32 deep, which no policy is: check the brackets and the indentation
