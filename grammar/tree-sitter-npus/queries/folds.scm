([(class_definition) (function_definition) (if_statement) (for_statement) (while_statement) (with_statement)] @fold
  (#trim! @fold))

[(parameters) (arguments) (list) (dictionary) (string)] @fold
