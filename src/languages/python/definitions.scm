(function_definition name: (identifier) @name) @function
(class_definition name: (identifier) @name) @type
(assignment left: (identifier) @name) @variable
((assignment left: (attribute object: (identifier) @_self attribute: (identifier) @name)) @attribute
  (#any-of? @_self "self" "cls"))
(parameters
  [(identifier) @name
   (default_parameter name: (identifier) @name)
   (typed_parameter (identifier) @name)
   (typed_default_parameter name: (identifier) @name)] @parameter)
