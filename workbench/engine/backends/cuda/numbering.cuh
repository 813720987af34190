// Gather the drawn edges, and relabel in order of first appearance, whatever order threads run in.
//
// A node's mark is its local id, once it has one. Until then, each edge that draws it claims it
// with the count of known nodes plus its own number, and atomicMin leaves the first claim. A
// running sum over the edges whose claims stand then gives the new nodes their local ids.

#define UNUSED 0xffffffffffffffffULL

struct Table {
  i64 num_nodes;
  Id* ids;
  Id* roots;
  i64 num_cells;
  unsigned* marks;
  u64* keys;  // null where a node's cell is its id. Else this is a hash table of (root, node).

  __device__ unsigned* mark(i64 node, i64 root) const {
    if (!keys) return marks + node;
    const u64 key = (u64)root * num_nodes + node, mask = num_cells - 1;
    for (u64 cell = fold(0, key) & mask;; cell = (cell + 1) & mask) {
      u64 held = keys[cell];
      if (held == UNUSED) held = atomicCAS(keys + cell, UNUSED, key);
      if (held == UNUSED || held == key) return marks + cell;
    }
  }
};

// A seed that is no node is reported, and node 0 stands in for it.
KERNEL enter_seeds(const Table table, const i64* seeds, const i64* count, const i64* first_root,
                   i64* has_fault) {
  FOR_THREADS(at, *count) {
    const bool is_node = 0 <= seeds[at] && seeds[at] < table.num_nodes;
    table.ids[at] = is_node ? (Id)seeds[at] : 0;
    if (table.roots) table.roots[at] = (Id)(*first_root + at);
    if (!is_node) *has_fault = 1;
  }
}

KERNEL clear_cells(const Table table) {
  FOR_THREADS(cell, table.num_cells) {
    table.marks[cell] = 0xffffffffu;
    if (table.keys) table.keys[cell] = UNUSED;
  }
}

// Move the known nodes into a larger table. A repeated seed is marked with its first place.
KERNEL move_nodes(const Table table, const Table smaller, const i64* known) {
  FOR_THREADS(local, *known) {
    table.ids[local] = smaller.ids[local];
    if (table.roots) table.roots[local] = smaller.roots[local];
    atomicMin(table.mark(table.ids[local], table.roots ? table.roots[local] : 0), (unsigned)local);
  }
}

__device__ inline i64 root_of(const Rows& rows, const Drawn& drawn, i64 at) {
  return rows.roots ? rows.roots[drawn.centers[at]] : 0;
}

__device__ inline unsigned* mark_of(const Rows& rows, const Drawn& drawn, Table table, i64 at) {
  return table.mark(drawn.neighbors[at], root_of(rows, drawn, at));
}

// One thread an edge, so that a hub is not left to one thread.
KERNEL gather(const Rows rows, const Drawn drawn, const Table table, const i64* known) {
  FOR_THREADS(at, *drawn.size) {
    const i64 row = bisect(rows.size(), [&](i64 row) { return rows.indptr[row + 1] <= at; });
    i64 position = at - rows.indptr[row];
    if (drawn.positions) position = drawn.positions[at];
    else if (rows.replaces) position = below(rows.counts[row], rows.key(row), position);
    const i64 slot = rows.step_over(rows.starts[row] + position);
    const Id neighbor = (Id)rows.index_neighbors[slot], edge_id = (Id)rows.index_edge_ids[slot];
    drawn.centers[at] = rows.frontier[row], drawn.neighbors[at] = neighbor;
    drawn.edge_ids[at] = edge_id;
    atomicMin(mark_of(rows, drawn, table, at), (unsigned)(*known + at));
  }
}

KERNEL count_new(const Rows rows, const Drawn drawn, const Table table, const i64* known,
                 i64* sums) {
  Share(*drawn.size).add_up(
      sums, [&](i64 at) { return *mark_of(rows, drawn, table, at) == *known + at; });
}

// A local id is never above the claim that it replaces, so no later edge takes it for its own.
KERNEL number_new(const Rows rows, const Drawn drawn, const Table table, const i64* known,
                  const i64* sums, i64* known_after) {
  Share(*drawn.size).run_through(
      sums, *known, known_after,
      [&](i64 at) { return *mark_of(rows, drawn, table, at) == *known + at; },
      [&](i64 at, i64 local, i64 next) {
        if (local == next) return;
        *mark_of(rows, drawn, table, at) = (unsigned)local;
        table.ids[local] = drawn.neighbors[at];
        if (table.roots) table.roots[local] = (Id)root_of(rows, drawn, at);
      });
}

KERNEL relabel(const Rows rows, const Drawn drawn, const Table table) {
  FOR_THREADS(at, *drawn.size) drawn.neighbors[at] = (Id)*mark_of(rows, drawn, table, at);
}

// Copy a batch out of the buffers. Each piece is three numbers: from where, to where, how many.
KERNEL copy_pieces(const i64* pieces, i64 count) {
  for (const i64* piece = pieces; piece < pieces + 3 * count; piece += 3)
    FOR_THREADS(at, piece[2]) ((Id*)piece[1])[at] = ((const Id*)piece[0])[at];
}
