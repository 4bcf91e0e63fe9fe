#include "decoder.h"

#include <algorithm>
#include <utility>

namespace ladder {
namespace {

// Logits are made and read in pieces that stay in the cache, and are never stored whole.
constexpr int kPieceRows = 64, kPieceWords = 512;

Sequences decoder_input(const Machine& machine, const Model& model, const Encoded& source,
                        const std::vector<Buffer<float>>& latents) {
  const Spans& tokens = source.memory.spans;
  Spans spans;
  for (int sentence = 0; sentence < tokens.sentences(); ++sentence) spans.add(model.upsample * tokens.length(sentence));
  Buffer<float> x(spans.rows(), model.width);
  for (int sentence = 0; sentence < tokens.sentences(); ++sentence) {
    FloatRows own = spans.of(x, sentence), states = tokens.of(source.states, sentence);
    FloatRows position = positions(own.count, model.dim);
    for (int slot = 0; slot < own.count; ++slot) {
      machine.kernels.add(states[slot / model.upsample], position[slot], own.width, own[slot]);
    }
    Buffer<float> latent;
    if (model.has_latent()) latent = transform_length(machine, latents[sentence], own.count, model.latent_spread);
    machine.kernels.add_float_linear(latent, model.from_latent, own);
  }
  return {std::move(spans), std::move(x)};
}

// Scores the `words`, which are the columns of `layer`, and adds the likely ones to the slots' candidates.
void offer_words(const Kernels& kernels, ByteRows states, const Linear& layer, const int32_t* words,
                 bool starts_with_blank, float margin, Slot* slots) {
  Buffer<float> piece(std::min(kPieceRows, states.count), std::min(kPieceWords, layer.columns));
  for (int begin = 0; begin < layer.columns; begin += kPieceWords) {
    int end = std::min(begin + kPieceWords, layer.columns);
    for (int first = 0; first < states.count; first += kPieceRows) {
      FloatRows logits = piece.rows(0, std::min(kPieceRows, states.count - first)).columns(0, end - begin);
      kernels.linear(states.rows(first, first + logits.count), layer.slice(begin, end), logits);
      for (int row = 0; starts_with_blank && begin == 0 && row < logits.count; ++row) {
        slots[first + row].blank = std::exchange(logits[row][0], kNoLogit);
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

// Gathers these rows of the table into a layer of their own, and scores that.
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
  Linear layer = {weights, scales.data(), biases.data(), sums.data(), table.depth, columns};
  offer_words(kernels, states, layer, words.data(), false, margin, slots);
}

// Returns the rows' candidates among one of `parts` equal shares of the words.
std::vector<Slot> score_share(const Kernels& kernels, const OutputLayer& output, const Memory& decoded,
                              const Tokens* sentences, float margin, int part, int parts) {
  std::vector<Slot> slots(decoded.states.count);
  int blocks = output.common.columns / kBlock;
  int begin = blocks * part / parts * kBlock, end = blocks * (part + 1) / parts * kBlock;
  offer_words(kernels, decoded.states, output.common.slice(begin, end), output.words + begin, part == 0, margin,
              slots.data());
  for (int sentence = 0; output.shortlist && sentence < decoded.spans.sentences(); ++sentence) {
    Tokens words = shortlisted_words(*output.shortlist, sentences[sentence]);
    Tokens share(words.begin() + words.size() * part / parts, words.begin() + words.size() * (part + 1) / parts);
    offer_shortlisted(kernels, decoded.spans.of(decoded.states, sentence), output.shortlist->table, std::move(share),
                      margin, &slots[decoded.spans.starts[sentence]]);
  }
  return slots;
}

}  // namespace

std::vector<Lattice> decode(const Machine& machine, const Model& model, const Encoded& source,
                            const std::vector<Buffer<float>>& latents, float margin) {
  Sequences sequences = decoder_input(machine, model, source, latents);
  run_layers(machine, model.decoder, sequences, &source.memory);
  Memory decoded{sequences.spans, normalised_bytes(machine, model.decoder.norm_to_bytes, sequences.x)};

  int parts = std::min(machine.team.size(), model.output.common.columns / kBlock);
  std::vector<std::vector<Slot>> shares(parts);
  machine.team.for_each(parts, [&](int part) {
    shares[part] = score_share(machine.kernels, model.output, decoded, source.sentences, margin, part, parts);
  });
  std::vector<Slot>& slots = shares[0];
  for (std::size_t row = 0; row < slots.size(); ++row) {
    for (int part = 1; part < parts; ++part) {
      const Slot& other = shares[part][row];
      for (int rank = 0; rank < other.count; ++rank) slots[row].offer(other.words[rank]);
    }
    slots[row].trim(margin);
  }

  std::vector<Lattice> lattices(decoded.spans.sentences());
  for (int sentence = 0; sentence < decoded.spans.sentences(); ++sentence) {
    auto first = slots.begin() + decoded.spans.starts[sentence];
    lattices[sentence].slots.assign(first, first + decoded.spans.length(sentence));
  }
  return lattices;
}

}  // namespace ladder
