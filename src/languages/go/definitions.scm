(function_declaration name: (_) @name) @function
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @function
(method_elem name: (_) @name) @function
(type_spec name: (_) @name) @type
(field_declaration name: (_) @name) @attribute
(var_spec name: (identifier) @name) @variable
(const_spec name: (identifier) @name) @variable
