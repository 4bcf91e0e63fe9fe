// The kernels that make one pass over each row.

constexpr float kLayerNormEpsilon = 1e-5f, kRmsNormEpsilon = 1e-6f;

// Both activations are x · sigmoid(a x + b x³). For GELU that is the tanh form, within 0.0005 of the exact one.
void activate(FloatRows in, Activation activation, Rows<const float> factors, ByteRows out) {
  bool is_swish = activation == Activation::kSwish;
  float a = is_swish ? 1 : 1.59576912f, b = is_swish ? 0 : 0.07135481f;
  for (int row = 0; row < in.count; ++row) {
    for (int column = 0; column < in.width; column += kLanes) {
      Floats x = load(in[row] + column), odds = exponential(smaller(x, -x) * (a + b * x * x));
      Floats sigmoid = (x < 0 ? odds : broadcast(1)) / (1 + odds);
      store(x * sigmoid * load(factors[row] + column) + kZeroPoint, out[row] + column);
    }
  }
}

template <class Out>
void normalise(FloatRows in, const Norm& norm, Rows<Out> out) {
  const float *gains = norm.gains, *biases = norm.biases, share = 1 / float(norm.dim);
  const float mean_share = norm.kind == NormKind::kLayer ? share : 0;
  const float epsilon = norm.kind == NormKind::kLayer ? kLayerNormEpsilon : kRmsNormEpsilon;
  // The statistics of several rows come first, so that their long chains of latency overlap.
  constexpr int kRows = 8;
  for (int first = 0; first < in.count; first += kRows) {
    int count = std::min(kRows, in.count - first);
    float means[kRows], scales[kRows];
    for (int row = 0; row < count; ++row) {
      Floats sums[2] = {}, squares[2] = {};
      for (int column = 0; column < in.width; column += 2 * kLanes) {
        LADDER_UNROLL
        for (int half = 0; half < 2; ++half) {
          Floats x = load(in[first + row] + column + half * kLanes);
          sums[half] += x;
          squares[half] += x * x;
        }
      }
      means[row] = sum_of(sums[0] + sums[1]) * mean_share;
      float variance = sum_of(squares[0] + squares[1]) * share - means[row] * means[row];
      scales[row] = norm.kind == NormKind::kNone ? 1 : 1 / __builtin_sqrtf(std::max(variance, 0.f) + epsilon);
    }
    for (int row = 0; row < count; ++row) {
      const float *from = in[first + row], mean = means[row], scale = scales[row];
      Out* to = out[first + row];
      for (int column = 0; column < in.width; column += kLanes) {
        store((load(from + column) - mean) * scale * load(gains + column) + load(biases + column), to + column);
      }
    }
  }
}

void mix_neighbours(FloatRows x, const float* taps) {
  for (int column = 0; column < x.width; column += kLanes) {
    Floats left = load(taps + column), middle = 1 + load(taps + x.width + column);
    Floats right = load(taps + 2 * x.width + column), before = {}, own = load(x[0] + column);
    for (int row = 0; row < x.count; ++row) {
      Floats after = row + 1 < x.count ? load(x[row + 1] + column) : Floats{};
      store(own * middle + before * left + after * right, x[row] + column);
      before = own;
      own = after;
    }
  }
}

void embed(const int8_t* __restrict row, float scale, const float* __restrict position, int width,
           float* __restrict out) {
  for (int column = 0; column < width; ++column) out[column] = row[column] * scale + position[column];
}

void add(const float* a, const float* b, int width, float* out) {
  for (int column = 0; column < width; column += kLanes) store(load(a + column) + load(b + column), out + column);
}

void pack(const int8_t* table, int depth, const int32_t* words, int count, int8_t* out) {
  for (int first = 0; first < count; first += kLanes) {
    int8_t* panel = out + std::ptrdiff_t{first / kPanel * kPanel} * depth + first % kPanel * 4;
    for (int k = 0; k < depth; k += 4 * kLanes) {
      // Groups of four weights move as if they were floats.
      Floats square[kLanes];
      LADDER_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        square[lane] = Floats(load_ints(table + std::ptrdiff_t{words[first + lane]} * depth + k));
      }
      transpose(square);
      LADDER_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        __builtin_memcpy(panel + (k + 4 * lane) * kPanel, &square[lane], sizeof(Floats));
      }
    }
  }
}

void offer_words(FloatRows logits, const int32_t* words, float margin, Slot* slots) {
  for (int row = 0; row < logits.count; ++row) {
    const float* own = logits[row];
    Slot& slot = slots[row];
    Floats top = load(own);
    for (int column = kLanes; column < logits.width; column += kLanes) top = larger(top, load(own + column));
    float largest = largest_of(top), best = std::max(largest, slot.best_word_logit());
    float least = slot.threshold(best, margin);
    if (largest < least) continue;
    for (int column = 0; column < logits.width; column += kBlock) {
      uint64_t found = 0;
      LADDER_UNROLL
      for (int lane = 0; lane < kBlock; lane += kLanes) {
        found |= uint64_t{lanes_at_least(load(own + column + lane), least)} << lane;
      }
      for (; found; found &= found - 1) {
        int place = column + __builtin_ctzll(found);
        slot.offer({words[place], own[place]});
      }
      least = slot.threshold(best, margin);
    }
  }
}
