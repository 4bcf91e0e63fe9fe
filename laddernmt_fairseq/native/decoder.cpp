#include "decoder.h"

#include <algorithm>
#include <utility>

namespace ladder {
namespace {

// The output layer computes its logits in tiles that stay in the cache, and never stores them all.
constexpr int kTileRows = 64, kTileWords = 512;

// Scores the `words`, which are the columns of `layer`, and adds the likely ones to the slots' candidates.
// The first `blank_columns` write no word, and the largest of their logits is the blank's.
void offer_words(const Kernels& kernels, ByteRows states, const Linear& layer, const int32_t* words, int blank_columns,
                 float margin, Slot* slots) {
  Buffer<float> tile(std::min(kTileRows, states.count), std::min(kTileWords, layer.columns));
  for (int begin = 0; begin < layer.columns; begin += kTileWords) {
    int end = std::min(begin + kTileWords, layer.columns);
    for (int first = 0; first < states.count; first += kTileRows) {
      FloatRows logits = tile.rows(0, std::min(kTileRows, states.count - first)).columns(0, end - begin);
      kernels.linear(states.rows(first, first + logits.count), layer.slice(begin, end), logits);
      for (int row = 0; blank_columns && begin == 0 && row < logits.count; ++row) {
        slots[first + row].blank = *std::max_element(logits[row], logits[row] + blank_columns);
        std::fill_n(logits[row], blank_columns, kNoLogit);
      }
      kernels.offer_words(logits, words + begin, margin, slots + first);
    }
  }
}

// Returns the words that the sentence's tokens add to the common ones, once each.
Tokens shortlisted_words(const Shortlist& shortlist, const Tokens& sentence) {
  thread_local std::vector<uint8_t> marks;
  marks.resize(std::max<std::size_t>(marks.size(), shortlist.table.columns));
  uint8_t* listed = marks.data();
  int each = shortlist.candidates.columns, count = 0;
  Tokens words(sentence.size() * each);
  for (std::ptrdiff_t token : sentence) {
    for (int rank = 0; rank < each; ++rank) {
      int32_t word = words[count] = shortlist.candidates.data[token * each + rank];
      count += !std::exchange(listed[word], 1);
    }
  }
  words.resize(count);
  for (int32_t word : words) listed[word] = 0;
  return words;
}

// Gathers the table's rows for the `words` into a layer of their own, and adds the likely ones to the candidates.
void offer_shortlisted(const Kernels& kernels, ByteRows states, const Linear& table, Tokens words, float margin,
                       Slot* slots) {
  if (words.empty()) return;
  int count = int(words.size()), columns = round_up(count, kBlock);
  words.resize(columns, words.back());
  std::vector<float> scales(columns), biases(columns, kNoLogit);
  std::vector<int32_t> sums(columns);
  for (int column = 0; column < count; ++column) {
    scales[column] = table.scales[words[column]];
    biases[column] = table.biases[words[column]];
    sums[column] = table.sums[words[column]];
  }
  Block memory = allocate(std::size_t(columns) * table.depth);
  int8_t* weights = static_cast<int8_t*>(memory.get());
  kernels.pack(table.weights, table.depth, words.data(), columns, weights);
  Linear layer = {weights, scales.data(), biases.data(), sums.data(), table.depth, columns, table.four_pairs_fit};
  offer_words(kernels, states, layer, words.data(), 0, margin, slots);
}

// Splits the words into `parts` equal parts, and returns each row's candidates from one of them.
std::vector<Slot> score_part(const Kernels& kernels, const OutputLayer& output, const Memory& decoded,
                             const Tokens* sentences, float margin, int part, int parts) {
  std::vector<Slot> slots(decoded.states.count);
  int blocks = output.common.columns / kBlock;
  int begin = blocks * part / parts * kBlock, end = blocks * (part + 1) / parts * kBlock;
  offer_words(kernels, decoded.states, output.common.slice(begin, end), output.words + begin,
              part == 0 ? output.blank_columns : 0, margin, slots.data());
  for (int sentence = 0; output.shortlist && sentence < decoded.ranges.sentences(); ++sentence) {
    Tokens words = shortlisted_words(*output.shortlist, sentences[sentence]);
    Tokens own(words.begin() + words.size() * part / parts, words.begin() + words.size() * (part + 1) / parts);
    offer_shortlisted(kernels, decoded.ranges.of(decoded.states, sentence), output.shortlist->table, std::move(own),
                      margin, &slots[decoded.ranges.starts[sentence]]);
  }
  return slots;
}

}  // namespace

std::vector<Lattice> decode(const ExecutionContext& context, const Model& model, Encoded& source, Sequences input,
                            float margin) {
  run_layers(context, model.decoder, input, &source.memory);
  Memory decoded{input.ranges, normalised_bytes(context, model.decoder.norm_to_bytes, input.x)};

  int parts = std::min(context.pool.size(), model.output.common.columns / kBlock);
  std::vector<std::vector<Slot>> by_part(parts);
  context.pool.for_each(parts, [&](int part) {
    by_part[part] = score_part(context.kernels, model.output, decoded, source.sentences, margin, part, parts);
  });
  std::vector<Slot>& slots = by_part[0];
  for (std::size_t row = 0; row < slots.size(); ++row) {
    for (int part = 1; part < parts; ++part) {
      const Slot& other = by_part[part][row];
      for (int rank = 0; rank < other.count; ++rank) slots[row].offer(other.words[rank]);
    }
    slots[row].trim(margin);
  }

  std::vector<Lattice> lattices(decoded.ranges.sentences());
  for (int sentence = 0; sentence < decoded.ranges.sentences(); ++sentence) {
    auto first = slots.begin() + decoded.ranges.starts[sentence];
    lattices[sentence].slots.assign(first, first + decoded.ranges.length(sentence));
  }
  return lattices;
}

}  // namespace ladder
