def pairs(graph, edge_type=None):
    """Return the edges in order, in the source's own ids."""
    edges = graph.edge_set(edge_type)
    ends = []
    for node_type, ids in ((edges.type.src, edges.src), (edges.type.dst, edges.dst)):
        names = graph.node_set(node_type).names
        ends.append((ids if names is None else names[ids]).tolist())
    return list(zip(*ends, strict=True))


def columns(data):
    return {name: column.tolist() for name, column in data.items()}


def warnings_of(graph):
    return [note for note in graph.notes if note.severity == "warning"]
