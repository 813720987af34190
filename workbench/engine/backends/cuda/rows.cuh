// One hop along one edge type: find each row's eligible edges, count what it takes, and choose
// positions uniformly. plan.py fills in the structs by the names of their fields.

struct Rows {
  // The frontier is the local ids *first to *last - 1 of a node table
  const i64* first;
  const i64* last;
  const Id* ids;
  const Id* roots;  // null unless every seed has its own copy of a node

  // The graph, as in index.py
  const i64* index_pointers;
  const Node* index_neighbors;
  const Edge* index_edge_ids;
  const i64* listed;
  i64 num_listed;  // -1 where every node is a row

  // What is eligible, as in arrays.py
  const Rank* time_ranks;
  const i64* time_limits;
  const i64* excluded;
  const i64* num_excluded;
  i64 newest_only;

  // How a row chooses, as in arrays.py
  i64 fanout;
  i64 replaces;
  i64 ranks;
  Score* scores;  // by slot
  const u64* draw_key;
  i64 hop;
  i64 edge_type;

  // For each row
  i64* starts;
  i64* counts;
  i64* offered;  // the same array as counts, unless edges of weight 0 are left out
  Id* frontier;
  Id* indptr;

  __device__ i64 size() const { return *last - *first; }
  __device__ i64 taken(i64 row) const {
    return offered[row] > fanout || (replaces && offered[row]) ? fanout : offered[row];
  }
  __device__ u64 key(i64 row) const { return fold(fold(fold(*draw_key, hop), edge_type), row); }

  // The slot of the index that a slot counted without the excluded ones stands for.
  __device__ i64 step_over(i64 slot) const {
    if (!excluded) return slot;
    return slot + bisect(*num_excluded, [&](i64 at) { return excluded[at] - at <= slot; });
  }
};

// Each array has a value for each drawn edge.
struct Drawn {
  const i64* size;
  i64* positions;  // null where a position needs no other of its row
  Id* centers;
  Id* neighbors;
  Id* edge_ids;
};

KERNEL find_rows(const Rows rows) {
  FOR_THREADS(row, rows.size()) {
    const i64 local = *rows.first + row, node = rows.ids[local];
    i64 own = node;
    if (rows.num_listed >= 0) {
      const i64 before = bisect(rows.num_listed, [&](i64 at) { return rows.listed[at] < node; });
      own = 2 * before + (before < rows.num_listed && rows.listed[before] == node);
    }
    i64 start = rows.index_pointers[own], stop = rows.index_pointers[own + 1];
    if (rows.time_ranks) {
      const i64 limit = rows.time_limits[rows.roots[local]];
      const Edge* edge_ids = rows.index_edge_ids + start;
      const auto is_early = [&](i64 at) { return rows.time_ranks[edge_ids[at]] < limit; };
      stop = start + bisect(stop - start, is_early);
    }
    if (rows.excluded) {
      start -= bisect(*rows.num_excluded, [&](i64 at) { return rows.excluded[at] < start; });
      stop -= bisect(*rows.num_excluded, [&](i64 at) { return rows.excluded[at] < stop; });
    }
    if (rows.newest_only && stop - start > rows.fanout) start = stop - rows.fanout;
    rows.starts[row] = start, rows.counts[row] = stop - start, rows.frontier[row] = (Id)local;
  }
}

KERNEL count_edges(const Rows rows, i64* sums) {
  Share(rows.size()).add_up(sums, [&](i64 row) { return rows.taken(row); });
}

KERNEL point_rows(const Rows rows, const i64* sums, i64* num_edges) {
  if (!blockIdx.x && !threadIdx.x) rows.indptr[0] = 0;
  Share(rows.size()).run_through(
      sums, 0, num_edges, [&](i64 row) { return rows.taken(row); },
      [&](i64 row, i64, i64 through) { rows.indptr[row + 1] = (Id)through; });
}

// Put a position in a hash set whose cells hold it plus one. Return whether it is new there.
__device__ inline bool insert(i64* cells, i64 size, i64 position) {
  i64 cell = fold(0, position) % (u64)size;
  for (; cells[cell]; cell = cell + 1 < size ? cell + 1 : 0)
    if (cells[cell] == position + 1) return false;
  cells[cell] = position + 1;
  return true;
}

// Floyd's method. A roll is compared with the row's earlier choices, or for a large fanout it is
// looked up in sets, which has two cells for each drawn edge.
KERNEL floyd(const Rows rows, const Drawn drawn, i64* sets) {
  FOR_THREADS(row, rows.size()) {
    const i64 at = rows.indptr[row], taken = rows.taken(row), spare = rows.counts[row] - taken;
    const u64 key = rows.key(row);
    i64 *chosen = drawn.positions + at, *set = sets ? sets + 2 * at : nullptr;
    for (i64 cell = 0; set && cell < 2 * taken; cell++) set[cell] = 0;
    for (i64 step = 0; step < taken; step++) {
      const i64 roll = below(spare + step + 1, key, step);
      bool repeats = set && !insert(set, 2 * taken, roll);
      for (i64 earlier = 0; !set && earlier < step; earlier++) repeats |= chosen[earlier] == roll;
      chosen[step] = repeats ? spare + step : roll;
      if (set && repeats) insert(set, 2 * taken, spare + step);
    }
  }
}
