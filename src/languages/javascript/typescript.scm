; Added to the patterns of JavaScript.
(abstract_class_declaration name: (_) @name) @type
(interface_declaration name: (_) @name) @type
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
(enum_body [(property_identifier) @name (enum_assignment name: (property_identifier) @name)] @attribute)
(public_field_definition name: (property_identifier) @name) @attribute
(property_signature name: (property_identifier) @name) @key
