[(file) (class_definition) (function_definition) (lambda) (generator) (comprehension)] @local.scope

(parameter name: (identifier) @local.definition)
(lambda_parameter name: (identifier) @local.definition)
(assignment left: [(identifier) @local.definition (tuple (identifier) @local.definition)])
(for_statement left: [(identifier) @local.definition (tuple (identifier) @local.definition)])
(for_clause left: [(identifier) @local.definition (tuple (identifier) @local.definition)])
(with_item alias: (identifier) @local.definition)

(expression/identifier) @local.reference
