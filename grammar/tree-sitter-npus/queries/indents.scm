([(class_definition) (function_definition) (if_statement)
  (for_statement) (while_statement) (with_statement)] @indent.begin
  (#set! indent.immediate 1))

([(parameters) (arguments) (tuple) (parenthesised)] @indent.align
  (#set! indent.open_delimiter "(")
  (#set! indent.close_delimiter ")"))

[(list) (dictionary) (set) (comprehension)] @indent.begin
["]" "}" (elif_clause) (else_clause)] @indent.branch
[(comment) (string)] @indent.auto
