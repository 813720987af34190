// Choose positions by score. The 32 lanes of a warp share a row, and read it 32 edges at a time.

#define NEVER __longlong_as_double(0x7ff0000000000000LL)  // infinity
#define NOWHERE 0x7fffffffffffffffLL

template <typename Number>
__device__ inline double widen(Number value) { return (double)value; }

// CuPy compiles with -ftz=true, under which a cast would turn a subnormal float into 0.
__device__ inline double widen(float value) {
  const int bits = __float_as_int(value);
  if (bits & 0x7f800000) return (double)value;
  return (bits < 0 ? -0x1p-149 : 0x1p-149) * (double)(bits & 0x007fffff);
}

// One row's scores by position, with 0 past its end.
struct Scores {
  const Rows& rows;
  const i64 start, count;

  __device__ Scores(const Rows& rows, i64 row)
      : rows(rows), start(rows.starts[row]), count(rows.counts[row]) {}

  __device__ double operator[](i64 position) const {
    return position < count ? widen(rows.scores[rows.step_over(start + position)]) : 0.0;
  }
};

// Bring the frontier's scores up to date with weights that their owner may have edited.
KERNEL reread_weights(const Rows rows, const Score* weights, i64 stride, i64* has_fault) {
  FOR_WARPS(row, rows.size()) {
    const i64 start = rows.starts[row], count = rows.counts[row];
    for (i64 position = LANE; position < count; position += 32) {
      const i64 slot = rows.step_over(start + position);
      const Score weight = weights[rows.index_edge_ids[slot] * stride];
      const bool is_valid = widen(weight) >= 0 && widen(weight) < NEVER;
      rows.scores[slot] = is_valid ? weight : Score(0);
      if (!is_valid) *has_fault = 1;
    }
  }
}

// Count each row's edges of weight above 0, until there are enough.
KERNEL count_positive(const Rows rows) {
  FOR_WARPS(row, rows.size()) {
    const Scores scores(rows, row);
    const i64 enough = rows.replaces ? 1 : rows.fanout;
    i64 found = 0;
    for (i64 first = 0; first < scores.count && found < enough; first += 32)
      found += __popc(__ballot_sync(EVERY_LANE, scores[first + LANE] > 0));
    if (!LANE) rows.offered[row] = found;
  }
}

// An edge in a race. The lower key wins, and a tie goes to the lower position.
struct Runner {
  double key;
  i64 position;

  __device__ bool beats(Runner other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
  __device__ Runner of_lane(int lane) const {
    return {__shfl_sync(EVERY_LANE, key, lane), __shfl_sync(EVERY_LANE, position, lane)};
  }
};

// Runners in memory, the worst on top. One thread works on it.
struct Heap {
  double* keys;
  i64* positions;
  i64 size;

  __device__ Runner operator[](i64 place) const { return {keys[place], positions[place]}; }

  __device__ void sink(i64 place, Runner runner) {
    for (i64 child; (child = 2 * place + 1) < size; place = child) {
      if (child + 1 < size && (*this)[child].beats((*this)[child + 1])) child++;
      if (!runner.beats((*this)[child])) break;
      keys[place] = keys[child], positions[place] = positions[child];
    }
    keys[place] = runner.key, positions[place] = runner.position;
  }

  // Leave the positions with the best first.
  __device__ void sort() {
    while (--size > 0) {
      const i64 worst = positions[0];
      sink(0, (*this)[size]);
      positions[size] = worst;
    }
  }
};

// The best runners so far, up to 32: each lane holds one, in order.
struct FewLeaders {
  i64* positions;
  int size;
  Runner own = {NEVER, NOWHERE};

  // Put it in place of the worst, and return the new worst.
  __device__ Runner admit(Runner runner) {
    const int place = __popc(__ballot_sync(EVERY_LANE, own.beats(runner)));
    const Runner ahead = own.of_lane(LANE ? LANE - 1 : 0);
    if (LANE >= place) own = LANE == place ? runner : ahead;
    return own.of_lane(size - 1);
  }
  __device__ void finish() {
    if (LANE < size) positions[LANE] = own.position;
  }
};

// Any number of them, in a heap that the first lane keeps.
struct ManyLeaders {
  Heap heap;
  i64 admitted = 0;

  __device__ Runner admit(Runner runner) {
    const i64 place = ++admitted < heap.size ? heap.size - admitted : 0;  // leaves first
    Runner worst = {NEVER, NOWHERE};
    if (!LANE) heap.sink(place, runner);
    if (!LANE && !place) worst = heap[0];
    return worst.of_lane(0);
  }
  __device__ void finish() {
    if (!LANE) heap.sort();
  }
};

__device__ inline double race_key(double weight, double roll) {
  if (!(weight > 0)) return NEVER;
  const double distance = -plain_log(roll), key = distance / weight;
  return key > LATE ? sqrt(distance / (weight * LATE)) * LATE : key;
}

// An edge is timed only if it may beat the worst of the leaders. Since -log(roll) >= 1 - roll,
// that rules most edges out with no logarithm, and the row is read once.
template <typename Leaders>
__device__ inline void run_race(const Rows& rows, i64 row, Leaders leaders) {
  const Scores scores(rows, row);
  const u64 key = rows.key(row);
  Runner worst = {NEVER, NOWHERE};
  for (i64 position = LANE; position - LANE < scores.count; position += 32) {
    const double score = scores[position];
    Runner own = {-score, position};
    bool runs = position < scores.count;
    if (runs && !rows.ranks) {
      const double roll = uniform(key, position);
      const bool is_bounded = worst.key > 1e-200 && worst.key < 1e200;
      runs = !(is_bounded && 1 - roll > worst.key * SLACK * score);
      if (runs) own.key = race_key(score, roll);
    }
    for (unsigned waiting; (waiting = __ballot_sync(EVERY_LANE, runs && own.beats(worst)));) {
      const int lane = __ffs(waiting) - 1;
      worst = leaders.admit(own.of_lane(lane));
      runs &= LANE != lane;
    }
  }
  leaders.finish();
}

// Take each row's lowest keys, lowest first: those of a race, or with ranks, the scores negated.
// keys has a place for each drawn edge, if the fanout is over 32.
KERNEL race(const Rows rows, const Drawn drawn, double* keys) {
  FOR_WARPS(row, rows.size()) {
    const i64 at = rows.indptr[row], taken = rows.taken(row);
    if (taken > 32) run_race(rows, row, ManyLeaders{{keys + at, drawn.positions + at, taken}});
    else if (taken) run_race(rows, row, FewLeaders{drawn.positions + at, (int)taken});
  }
}

// With replacement. Each lane draws a ticket, and counts the edges whose tickets all come before.
KERNEL raffle(const Rows rows, const Drawn drawn) {
  FOR_WARPS(row, rows.size()) {
    const Scores weights(rows, row);
    const i64 taken = rows.taken(row);
    if (!taken) continue;
    double heaviest = 0;
    for (i64 position = LANE; position < weights.count; position += 32)
      heaviest = fmax(heaviest, weights[position]);
    for (int distance = 1; distance < 32; distance *= 2)
      heaviest = fmax(heaviest, __shfl_sync(EVERY_LANE, heaviest, LANE ^ distance));
    const auto tickets = [&](i64 at) { return (i64)ceil(weights[at] / heaviest * TICKETS); };
    i64 total = 0;
    for (i64 position = LANE; position < weights.count; position += 32) total += tickets(position);
    total = __shfl_sync(EVERY_LANE, warp_sum_through(total), 31);

    for (i64 step = LANE; step - LANE < taken; step += 32) {
      i64 ticket = below(total, rows.key(row), step), winner = 0;
      if (ticket == total) ticket--;
      for (i64 first = 0; first < weights.count; first += 32) {
        const i64 sold = warp_sum_through(tickets(first + LANE));
        const i64 all_sold = __shfl_sync(EVERY_LANE, sold, 31);
        int passed = 0;
        for (int half = 16; half; half /= 2)
          passed += half * (__shfl_sync(EVERY_LANE, sold, passed + half - 1) <= ticket);
        winner += all_sold <= ticket ? 32 : passed;
        ticket -= all_sold;
      }
      if (step < taken) drawn.positions[rows.indptr[row] + step] = winner;
    }
  }
}

// Put each row's positions in rising order. keys has a place for each drawn edge.
KERNEL sort_positions(const Rows rows, const Drawn drawn, double* keys) {
  FOR_THREADS(row, rows.size()) {
    Heap heap = {keys + rows.indptr[row], drawn.positions + rows.indptr[row], rows.taken(row)};
    for (i64 at = heap.size - 1; at >= 0; at--) heap.sink(at, {0, heap.positions[at]});
    heap.sort();
  }
}
