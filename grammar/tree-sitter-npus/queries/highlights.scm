; Where several patterns match, the later one wins.

(identifier) @variable
(comment) @comment
(string) @string
[(integer) (float)] @number
[(true) (false)] @boolean
[(none) (ellipsis)] @constant.builtin

["(" ")" "[" "]" "{" "}"] @punctuation.bracket
["," ":" ";" "." "->"] @punctuation.delimiter
["=" "+" "-" "*" "/" "//" "%" "**" "@" "<<" ">>" "&" "|" "^" "~" "==" "!=" "<" "<=" ">" ">="] @operator
(augmented_assignment operator: _ @operator)

["class" "with" "as" (pass_statement)] @keyword
["def" "lambda"] @keyword.function
["and" "or" "not" "in" "is"] @keyword.operator
["if" "elif" "else"] @keyword.conditional
["for" "while" (break_statement) (continue_statement)] @keyword.repeat
["import" "from"] @keyword.import
"return" @keyword.return

(parameter name: (identifier) @variable.parameter)
(lambda_parameter name: (identifier) @variable.parameter)
(attribute name: (identifier) @variable.member)
(function_definition name: (identifier) @function)
(class_definition name: (identifier) @type)
(call function: [(identifier) @function.call (attribute name: (identifier) @function.call)])
(import_from_statement module: (dotted_name (identifier) @module))
((identifier) @module (#any-of? @module "R" "T" "I"))

; Operators: R.add, R.nn.relu
((attribute name: (identifier) @function.builtin) @_path
  (#match? @_path "^R([.][a-z_0-9]+)+$"))

; Types: R.Tensor, T.int64
((attribute name: (identifier) @type) @_path
  (#match? @_path "^(R[.][A-Z][A-Za-z]*|T[.](bool|u?int[0-9]+|b?float[0-9][a-z0-9_]*))$"))

; Dimensions: the lengths in a type or a shape, and where they are declared
(call
  function: (attribute) @_type
  arguments: (arguments . (_ [(string) (identifier) (integer) (ellipsis)] @constant) @_lengths)
  (#match? @_lengths "^[^A-Za-z_]")
  (#any-of? @_type "R.Tensor" "R.Constant" "R.Shape" "R.shape"))
((assignment left: (identifier) @constant right: (call) @_declaration)
  (#eq? @_declaration "T.int64()"))
(type_parameters (parameter name: (identifier) @constant))

; Attributes: axis=1
(keyword_argument name: (identifier) @property)

(decorator "@" @attribute)
(decorator [(identifier) @attribute
            (attribute object: _ @attribute name: (identifier) @attribute)
            (call function: (attribute object: _ @attribute name: (identifier) @attribute))])

; Rules
((class_definition (decorator) @_decorator name: (identifier) @function.macro)
  (#match? @_decorator "^.R[.](rewriter|offload)"))
((function_definition name: (identifier) @function.macro)
  (#match? @function.macro "^(pattern|replacement|example|result|unchanged)($|_)"))

; The comments that tell the language server what to compile, and for what
((comment) @keyword.directive (#match? @keyword.directive "^# *(target|model): *[^ ]+ *$"))

; Guards
(assert_statement "assert" @keyword.exception)
(assert_statement message: (string) @string.special)
