(method_declaration name: (_) @name) @function
(constructor_declaration name: (_) @name) @function
(annotation_type_element_declaration name: (_) @name) @function
(class_declaration name: (_) @name) @type
(interface_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
(record_declaration name: (_) @name) @type
(annotation_type_declaration name: (_) @name) @type
(record_declaration parameters: (formal_parameters (formal_parameter name: (_) @name) @attribute))
(enum_constant name: (_) @name) @attribute
(field_declaration declarator: (variable_declarator name: (_) @name)) @attribute
(constant_declaration declarator: (variable_declarator name: (_) @name)) @attribute
