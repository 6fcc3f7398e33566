(function_definition body: (block) @function.inside) @function.around
(class_definition body: (block) @class.inside) @class.around
(parameters (parameter) @parameter.inside)
(arguments (_) @parameter.inside)
(comment) @comment.inside
