// Relabel in order of first appearance, whatever order the threads run in.
//
// The entries are the known nodes, then the drawn ones. A hash table finds each node's first
// entry; a running sum over the first entries then gives the new nodes their local ids.

// The arguments that NODE and ROOT read. Without paired, the roots are not read.
#define ENTRIES                                                                       \
  i64 entries, i64 known, const Id* known_ids, const Id* ids, i64 paired,             \
      const i64* known_roots, const i64* roots
#define NODE(at) ((at) < known ? known_ids[at] : ids[(at) - known])
#define ROOT(at) (!paired ? 0 : (at) < known ? known_roots[at] : roots[(at) - known])

// One thread an entry. A cell holds 0, or entries minus the first entry of its node so far.
KERNEL claim_cells(ENTRIES, u64* cells, u64 mask, i64* homes) {
  FOR_THREAD(at, entries);
  const i64 node = NODE(at), root = ROOT(at);
  const u64 claim = entries - at;
  u64 cell = fold((u64)root, node) & mask;
  for (u64 holder; (holder = atomicCAS(cells + cell, 0ULL, claim)); cell = (cell + 1) & mask) {
    const i64 other = entries - (i64)holder;
    if (NODE(other) == node && ROOT(other) == root) {
      if (at < other) atomicMax(cells + cell, claim);
      break;
    }
  }
  if (at >= known) homes[at - known] = (i64)cell;
}

// One thread a drawn node: replace its cell by its first entry, and say whether it is that entry.
KERNEL find_firsts(i64 size, i64 known, const u64* cells, i64* firsts, i64* is_new) {
  FOR_THREAD(at, size);
  firsts[at] = known + size - (i64)cells[firsts[at]];
  is_new[at] = firsts[at] == known + at;
}

// One thread an entry. new_so_far is the running sum of is_new.
KERNEL assign_local_ids(ENTRIES, const i64* firsts, const i64* new_so_far, Id* local_ids,
                        Id* table_ids, i64* table_roots) {
  FOR_THREAD(at, entries);
  const i64 first = at < known ? at : firsts[at - known];
  const i64 local = first < known ? first : known + new_so_far[first - known] - 1;
  if (at >= known) local_ids[at - known] = (Id)local;
  if (first != at) return;
  table_ids[local] = NODE(at);
  if (paired) table_roots[local] = ROOT(at);
}
