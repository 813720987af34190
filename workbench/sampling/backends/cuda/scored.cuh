// Choose positions by score. One thread reads a whole row, so a hop lasts as long as its hub.

template <typename Number>
__device__ inline double widen(Number value) { return (double)value; }

// CuPy compiles with -ftz=true, under which a cast would turn a subnormal float into 0.
__device__ inline double widen(float value) {
  const int bits = __float_as_int(value);
  if (bits & 0x7f800000) return (double)value;
  return (bits < 0 ? -0x1p-149 : 0x1p-149) * (double)(bits & 0x007fffff);
}

// The arguments that SCORE reads.
#define ROWS_WITH_SCORES                                                         \
  i64 rows, const i64* starts, const i64* counts, const i64* gaps, i64 num_gaps, \
      const Edge* edge_ids, const Score* scores
#define SCORE(row, position) \
  widen(scores[edge_ids[step_over(gaps, num_gaps, starts[row] + (position))]])

// Count each row's edges of weight above 0, stopping at enough.
KERNEL count_positive(ROWS_WITH_SCORES, i64 enough, i64* found) {
  FOR_THREAD(row, rows);
  i64 positive = 0;
  for (i64 position = 0; position < counts[row] && positive < enough; position++)
    positive += SCORE(row, position) > 0;
  found[row] = positive;
}

// The best keys so far with their positions, the worst on top. Ties go to the lower position.
struct Heap {
  double* keys;
  i64* positions;

  __device__ bool after(i64 place, double key, i64 position) const {
    return keys[place] > key || (keys[place] == key && positions[place] > position);
  }

  __device__ void sink(i64 size, i64 place, double key, i64 position) {
    for (i64 child; (child = 2 * place + 1) < size; place = child) {
      if (child + 1 < size && after(child + 1, keys[child], positions[child])) child++;
      if (!after(child, key, position)) break;
      keys[place] = keys[child], positions[place] = positions[child];
    }
    keys[place] = key, positions[place] = position;
  }
};

__device__ inline double race_key(double weight, double roll) {
  if (!(weight > 0)) return __longlong_as_double(0x7ff0000000000000LL);  // infinity
  const double distance = -plain_log(roll), key = distance / weight;
  return key > LATE ? sqrt(distance / (weight * LATE)) * LATE : key;
}

// Take each row's lowest keys, lowest first: those of a race, or with ranks, the scores negated.
KERNEL lowest_keys(ROWS_WITH_SCORES, const i64* indptr, u64 key, i64 ranks, double* keys,
                   i64* positions) {
  FOR_THREAD(row, rows);
  const i64 taken = indptr[row + 1] - indptr[row];
  if (!taken) return;
  const u64 row_key = fold(key, row);
  Heap heap = {keys + indptr[row], positions + indptr[row]};
  for (i64 position = 0; position < counts[row]; position++) {
    const double score = SCORE(row, position);
    const double own = ranks ? -score : race_key(score, uniform(row_key, position));
    if (position < taken) heap.sink(taken, taken - 1 - position, own, position);  // leaves first
    else if (own < heap.keys[0]) heap.sink(taken, 0, own, position);
  }
  for (i64 size = taken - 1; size > 0; size--) {
    const i64 worst = heap.positions[0];
    heap.sink(size, 0, heap.keys[size], heap.positions[size]);
    heap.positions[size] = worst;
  }
}

// sold has a place for every eligible edge; a row's places end at ends[row].
KERNEL raffle(ROWS_WITH_SCORES, const i64* indptr, u64 key, const i64* ends, i64* sold,
              i64* positions) {
  FOR_THREAD(row, rows);
  const i64 taken = indptr[row + 1] - indptr[row], count = counts[row];
  if (!taken) return;
  double heaviest = 0;
  for (i64 position = 0; position < count; position++) {
    const double weight = SCORE(row, position);
    if (weight > heaviest) heaviest = weight;
  }
  i64 total = 0, *own = sold + ends[row] - count;
  for (i64 position = 0; position < count; position++)
    own[position] = total += (i64)ceil(SCORE(row, position) / heaviest * TICKETS);
  const u64 row_key = fold(key, row);
  for (i64 step = 0; step < taken; step++) {
    const i64 ticket = below(total, row_key, step);
    positions[indptr[row] + step] = count_up_to(own, count, ticket < total ? ticket : total - 1);
  }
}
