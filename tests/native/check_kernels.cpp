// Checks each kernel that this processor can run against the portable one, and the portable products against a loop.
#include <cmath>
#include <cstdio>
#include <functional>
#include <random>
#include <stdexcept>

#include "driver.h"
#include "kernels.h"

using namespace ladder;

namespace {

std::mt19937 generator;
using Numbers = std::vector<float>;

template <class T>
std::vector<T> random_values(int count, float least, float most) {
  std::vector<T> values(count);
  for (T& value : values) value = T(std::uniform_real_distribution<float>(least, most)(generator));
  return values;
}

template <class T>
Buffer<T> random_rows(int count, int width, float least, float most) {
  Buffer<T> rows(count, width);
  for (int row = 0; row < count; ++row) std::copy_n(random_values<T>(width, least, most).begin(), width, rows[row]);
  return rows;
}

template <class T>
Numbers numbers_of(const Rows<T>& rows) {
  Numbers numbers;
  for (int row = 0; row < rows.count; ++row) numbers.insert(numbers.end(), rows[row], rows[row] + rows.width);
  return numbers;
}

void require_close(const Numbers& found, const Numbers& expected, float tolerance, const std::string& what) {
  std::size_t unequal = 0;
  bool close = found.size() == expected.size();
  for (std::size_t place = 0; close && place < found.size(); ++place) {
    close = std::abs(found[place] - expected[place]) <= tolerance;
    unequal += found[place] != expected[place];
  }
  // A byte may round the other way, but only seldom.
  if (!close || (tolerance == 1 && unequal > 1 + found.size() / 100)) throw std::runtime_error(what + " differs");
}

// `run` draws its inputs from the generator, which is reset for each set of kernels.
void compare(const std::string& what, float tolerance, const std::function<Numbers(const Kernels&)>& run) {
  unsigned seed = generator();
  generator.seed(seed);
  Numbers expected = run(find_kernels("portable"));
  for (const Kernels* kernels : usable_kernels()) {
    generator.seed(seed);
    require_close(run(*kernels), expected, tolerance, std::string(kernels->name) + ": " + what);
  }
}

struct RandomLayer {
  RandomLayer(const Kernels& kernels, int depth, int columns, bool extreme, int largest)
      : table(random_values<int8_t>(columns * depth, -0.9f - float(largest), 0.9f + float(largest))),
        weights(table.size()),
        scales(random_values<float>(columns, 1e-4f, 1e-3f)),
        biases(random_values<float>(columns, 0, 200)),
        words(random_values<int32_t>(columns, 0, float(columns - 1))),
        sums(columns) {
    // The largest products must not saturate a sum of 16 bits.
    for (int place = 0; extreme && place < columns * depth; ++place)
      table[place] = int8_t(place / depth % 2 ? largest : -largest);
    for (int place = 0; place < columns * depth; ++place) sums[place / depth] += weight(place / depth, place % depth);
    kernels.pack(table.data(), depth, words.data(), columns, weights.data());
    layer = {weights.data(), scales.data(), biases.data(), sums.data(), depth, columns, largest <= 16};
  }

  int weight(int column, int k) const { return table[words[column] * (table.size() / words.size()) + k]; }

  std::vector<int8_t> table, weights;
  Numbers scales, biases;
  std::vector<int32_t> words, sums;
  Linear layer;
};

void check_products(int rows, int depth, int columns, bool extreme, int largest) {
  auto inputs = [&] { return random_rows<uint8_t>(rows, depth, extreme ? 255 : 0, 255.9f); };
  compare("linear", 0, [&](const Kernels& kernels) {
    RandomLayer random(kernels, depth, columns, extreme, largest);
    std::fill(random.scales.begin(), random.scales.end(), 1.f);
    std::fill(random.biases.begin(), random.biases.end(), 0.f);
    Buffer<uint8_t> in = inputs();
    Buffer<float> out(rows, columns);
    kernels.linear(in, random.layer, out);
    Numbers expected;
    for (int place = 0; place < rows * columns; ++place) {
      int sum = 0;
      for (int k = 0; k < depth; ++k) sum += in[place / columns][k] * random.weight(place % columns, k);
      expected.push_back(float(sum));
    }
    require_close(numbers_of(out), expected, 0, std::string(kernels.name) + ": the plain loop");
    return expected;
  });
  compare("add_linear", 2e-3f, [&](const Kernels& kernels) {
    RandomLayer random(kernels, depth, columns, extreme, largest);
    Buffer<float> out = random_rows<float>(rows, columns, -9, 9);
    kernels.add_linear(inputs(), random.layer, out);
    return numbers_of(out);
  });
  compare("linear_to_bytes", 1, [&](const Kernels& kernels) {
    RandomLayer random(kernels, depth, columns, extreme, largest);
    Buffer<uint8_t> out(rows, columns);
    kernels.linear_to_bytes(inputs(), random.layer, out);
    return numbers_of(out);
  });
}

void check_floats(int rows, int others, int width) {
  auto floats = [](int count, int width) { return random_rows<float>(count, width, -1, 1); };
  compare("norm", 1e-3f, [&](const Kernels& kernels) {
    Numbers gains = random_values<float>(width, -50, 50), biases = random_values<float>(width, 0, 255);
    Buffer<float> out(rows, width);
    kernels.norm(floats(rows, width), {gains.data(), biases.data(), width, NormKind(rows % 3)}, out);
    return numbers_of(out);
  });
  compare("norm_to_bytes", 1, [&](const Kernels& kernels) {
    Numbers gains = random_values<float>(width, -50, 50), biases = random_values<float>(width, 0, 255);
    Buffer<uint8_t> out(rows, width);
    kernels.norm_to_bytes(floats(rows, width), {gains.data(), biases.data(), width, NormKind(rows % 3)}, out);
    return numbers_of(out);
  });
  compare("attend", 1, [&](const Kernels& kernels) {
    Buffer<float> queries = floats(rows, width), keys = floats(others, width);
    Buffer<uint8_t> out(rows, width);
    Numbers biases = random_values<float>(kDistanceBiases, -3, 3);
    kernels.attend(queries, keys, random_rows<float>(others, width, 0, 255), rows % 3 ? biases.data() : nullptr, out);
    return numbers_of(out);
  });
  compare("activate", 1, [&](const Kernels& kernels) {
    Numbers factors = random_values<float>(width, -30, 30);
    Buffer<uint8_t> out(rows, width);
    kernels.activate(random_rows<float>(rows, width, -9, 9), Activation(1 + rows % 3), {factors.data(), rows, width, 0},
                     out);
    return numbers_of(out);
  });
  compare("transform_length", 1e-4f, [&](const Kernels& kernels) {
    Buffer<float> out(rows, kPanel);
    kernels.transform_length(floats(others, kPanel), 0.7f, out);
    return numbers_of(out);
  });
  compare("add_float_linear", 1e-4f, [&](const Kernels& kernels) {
    int columns = width + kPanel;
    Numbers weights = random_values<float>(kPanel * columns, -1, 1), biases = random_values<float>(columns, -1, 1);
    Buffer<float> out = floats(rows, columns);
    kernels.add_float_linear(floats(rows, kPanel), {weights.data(), biases.data(), kPanel, columns}, out);
    return numbers_of(out);
  });
  compare("embed, add and mix_neighbours", 1e-4f, [&](const Kernels& kernels) {
    Buffer<float> x = floats(rows, width), position = floats(1, width);
    kernels.embed(random_values<int8_t>(width, -127, 127).data(), 0.01f, position[0], width, x[0]);
    kernels.add(x[0], position[0], width, x[rows - 1]);
    kernels.mix_neighbours(x, random_values<float>(3 * width, -1, 1).data());
    return numbers_of(x);
  });
  compare("offer_words", 0, [&](const Kernels& kernels) {
    std::vector<Slot> slots(rows);
    Tokens words = random_values<int32_t>(width, kFirstWord, 1000);
    for (int piece = 0; piece < 2; ++piece) kernels.offer_words(floats(rows, width), words.data(), 0.1f, slots.data());
    Numbers found;
    for (const Slot& slot : slots) {
      for (int rank = 0; rank < slot.count; ++rank) found.push_back(float(slot.words[rank].word));
    }
    return found;
  });
}

}  // namespace

void check_kernels() {
  for (int rows : {1, 2, 3, 4, 5, 6, 7, 13, 16, 17, 32, 33, 50}) {
    for (int largest : {16, 64}) {
      check_products(rows, 64, 64, false, largest);
      check_products(rows, 192, 128, rows == 7, largest);
    }
    check_floats(rows, 51 - rows, rows % 2 ? 64 : 128);
  }
  for (const Kernels* kernels : usable_kernels()) std::puts(kernels->name);
}
