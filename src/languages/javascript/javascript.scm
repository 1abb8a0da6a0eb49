(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (property_identifier) @name) @function
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(assignment_expression
  left: (member_expression property: (property_identifier) @name)
  right: [(arrow_function) (function_expression)]) @function
(class_declaration name: (_) @name) @type
(variable_declarator name: (identifier) @name) @variable
(assignment_expression left: (member_expression property: (property_identifier) @name)) @attribute
(pair key: (property_identifier) @name) @key
(shorthand_property_identifier) @name @key
(member_expression property: (property_identifier) @name) @option
(shorthand_property_identifier_pattern) @name @option
