[(class_definition) (function_definition) (if_statement)
  (for_statement) (while_statement) (with_statement)] @indent @extend
[(parameters) (arguments) (tuple) (list) (dictionary)] @indent
[(return_statement) (pass_statement) (break_statement) (continue_statement)] @extend.prevent-once
[")" "]" "}" "elif"] @outdent
(else_clause "else" @outdent)
