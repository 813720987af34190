// Find each row's eligible edges, choose positions among them uniformly, and gather.

// One thread a row.
KERNEL find_runs(i64 rows, const Id* nodes, const i64* indptr, i64* starts, i64* counts) {
  FOR_THREAD(row, rows);
  const i64 node = nodes[row];
  starts[row] = indptr[node];
  counts[row] = indptr[node + 1] - indptr[node];
}

// One thread a row: shorten its run to the edges early enough for its root.
KERNEL cut_at_times(i64 rows, const Edge* edge_ids, const Rank* ranks, const i64* limits,
                    const i64* roots, const i64* starts, i64* counts) {
  FOR_THREAD(row, rows);
  i64 low = 0, high = counts[row];
  while (low < high) {
    const i64 middle = (low + high) / 2;
    if (ranks[edge_ids[starts[row] + middle]] < limits[roots[row]]) low = middle + 1;
    else high = middle;
  }
  counts[row] = low;
}

// One thread a row: count its start and length without the excluded slots.
KERNEL discount(i64 rows, const i64* excluded, i64 num_excluded, i64* starts, i64* counts) {
  FOR_THREAD(row, rows);
  const i64 before = count_up_to(excluded, num_excluded, starts[row] - 1);
  counts[row] -= count_up_to(excluded, num_excluded, starts[row] + counts[row] - 1) - before;
  starts[row] -= before;
}

// One thread a row pointer. The running sum of taken is the row pointers.
KERNEL count_taken(i64 pointers, const i64* counts, i64 fanout, i64 replaces, i64* taken) {
  FOR_THREAD(at, pointers);
  const i64 count = at ? counts[at - 1] : 0;
  taken[at] = count > fanout || (replaces && count) ? fanout : count;
}

// One thread a drawn edge, so that a hub is not left to one thread.
KERNEL take_all(i64 size, const i64* indptr, i64 rows, i64* positions) {
  FOR_THREAD(at, size);
  positions[at] = at - indptr[count_up_to(indptr + 1, rows, at)];
}

// One thread a drawn edge.
KERNEL with_replacement(i64 size, const i64* indptr, i64 rows, const i64* counts, u64 key,
                        i64* positions) {
  FOR_THREAD(at, size);
  const i64 row = count_up_to(indptr + 1, rows, at);
  positions[at] = below(counts[row], fold(key, row), at - indptr[row]);
}

// One thread a row, which compares each roll with its earlier choices.
KERNEL floyd(i64 rows, const i64* indptr, const i64* counts, u64 key, i64* positions) {
  FOR_THREAD(row, rows);
  const i64 taken = indptr[row + 1] - indptr[row], spare = counts[row] - taken;
  const u64 row_key = fold(key, row);
  i64* chosen = positions + indptr[row];
  for (i64 step = 0; step < taken; step++) {
    const i64 roll = below(spare + step + 1, row_key, step);
    bool repeats = false;
    for (i64 earlier = 0; earlier < step; earlier++) repeats |= chosen[earlier] == roll;
    chosen[step] = repeats ? spare + step : roll;
  }
}

// Put a position in a hash set whose cells hold it plus one. Return whether it is new there.
__device__ inline bool insert(i64* cells, i64 size, i64 position) {
  i64 cell = fold(0, position) % (u64)size;
  for (; cells[cell]; cell = cell + 1 < size ? cell + 1 : 0)
    if (cells[cell] == position + 1) return false;
  cells[cell] = position + 1;
  return true;
}

// One thread a row, for large fanouts. sets is zeros, two for each drawn edge.
KERNEL floyd_by_hash(i64 rows, const i64* indptr, const i64* counts, u64 key, i64* positions,
                     i64* sets) {
  FOR_THREAD(row, rows);
  const i64 taken = indptr[row + 1] - indptr[row], spare = counts[row] - taken;
  const u64 row_key = fold(key, row);
  i64* set = sets + 2 * indptr[row];
  for (i64 step = 0; step < taken; step++) {
    i64 position = below(spare + step + 1, row_key, step);
    if (!insert(set, 2 * taken, position)) insert(set, 2 * taken, position = spare + step);
    positions[indptr[row] + step] = position;
  }
}

// One thread a drawn edge.
KERNEL gather(i64 size, const i64* indptr, i64 rows, const i64* starts, const i64* positions,
              const i64* gaps, i64 num_gaps, const Node* all_neighbors, const Edge* all_edge_ids,
              Id* neighbors, Id* edge_ids) {
  FOR_THREAD(at, size);
  const i64 row = count_up_to(indptr + 1, rows, at);
  const i64 slot = step_over(gaps, num_gaps, starts[row] + positions[at]);
  neighbors[at] = (Id)all_neighbors[slot];
  edge_ids[at] = (Id)all_edge_ids[slot];
}
