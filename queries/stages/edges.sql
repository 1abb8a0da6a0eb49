SELECT * FROM history_edges
