(class_definition name: (identifier) @name) @definition.class
(function_definition name: (identifier) @name) @definition.function
(file (assignment left: (identifier) @name) @definition.constant)
(call function: [(identifier) @name (attribute name: (identifier) @name)]) @reference.call
