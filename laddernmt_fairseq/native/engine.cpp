#include "engine.h"

#include <algorithm>

#include "ctc_head.h"
#include "decoder.h"
#include "length_head.h"

namespace ladder {
namespace {

constexpr std::size_t kMaxTokens = 1024;
// A batch reads the weights once for all its rows, while its activations should stay in the core's cache.
constexpr int kMinBatchTokens = 32, kMaxBatchTokens = 192;
// In a narrower model, a step of one sentence is over before a second thread could take its share.
constexpr int kMinSharedWidth = 256;
constexpr double kUntilDone = 1e9;  // In seconds.

void require_tokens(const std::vector<Tokens>& sentences, std::size_t least_length, int vocabulary_size) {
  for (const Tokens& sentence : sentences) {
    require(least_length <= sentence.size() && sentence.size() <= kMaxTokens, "a sentence is empty or too long");
    for (int32_t token : sentence) require(0 <= token && token < vocabulary_size, "a token is not in the vocabulary");
  }
}

// Returns where each batch of neighbouring sentences begins. Later ones are smaller, so the threads end together.
std::vector<int> batch_starts(const std::vector<Tokens>& sources, int batch_size, int threads) {
  std::size_t left = 0;
  for (const Tokens& source : sources) left += source.size();
  std::vector<int> starts{0};
  for (int end = 0, count = int(sources.size()); end < count; starts.push_back(end)) {
    std::size_t share = threads > 1 ? left / (2 * threads) : left;
    std::size_t wanted = std::clamp<std::size_t>(share, kMinBatchTokens, kMaxBatchTokens), tokens = 0;
    while (end < count && tokens < wanted && end - starts.back() < batch_size) tokens += sources[end++].size();
    left -= tokens;
  }
  return starts;
}

// Decodes from the prior's mean or, given each sentence's draft, from the posterior's.
std::vector<Lattice> run_pass(const ExecutionContext& context, const Model& model, const Model* reverse,
                              Encoded& source, const Tokens* drafts, const Search& search) {
  Latents latents(source.memory.ranges.sentences());
  for (int sentence = 0; model.has_latent() && sentence < int(latents.size()); ++sentence) {
    if (drafts) {
      Tokens draft = drafts[sentence];
      draft.push_back(kEos);
      latents[sentence] = posterior_mean(context, model, reverse, source, sentence, draft);
    } else {
      latents[sentence] = prior_mean(context, model, source, sentence);
    }
  }
  Sequences input = model.length_head ? length_head_input(context, model, source, latents, search.length_scale)
                                      : ctc_head_input(context, model, source, latents);
  return decode(context, model, source, std::move(input), search.margin());
}

}  // namespace

Engine::Engine(const Model& model, const Model* reverse, const Kernels& kernels, int threads)
    : model_(model), reverse_(reverse), kernels_(kernels), threads_(threads) {
  require(threads >= 1, "there must be a thread");
}

void Engine::require_refinable() const {
  if (!model_.ladder) return;
  require(reverse_ && reverse_->ladder && reverse_->embedding.size == model_.target_size &&
              reverse_->prior_mean.columns == model_.prior_mean.columns,
          "the reverse direction does not fit");
}

// Each thread takes whole batches. If there are fewer batches than threads, they share each step of a wide model.
template <class Task>
std::unique_ptr<Job> Engine::begin_batches(const std::vector<Tokens>& sources, int batch_size, Task task) const {
  require(batch_size >= 1, "a batch must hold a sentence");
  require_tokens(sources, 1, model_.embedding.size);
  std::vector<int> starts = batch_starts(sources, batch_size, threads_);
  int batches = int(starts.size()) - 1;
  bool share_steps = batches < threads_ && model_.width >= kMinSharedWidth;
  ExecutionContext context{kernels_, ThreadPool::of_size(share_steps ? threads_ : 1)};
  auto run_batch = [this, &sources, starts, context, task](int batch) {
    int first = starts[batch];
    task(context, encode(context, model_, &sources[first], starts[batch + 1] - first), first);
  };
  return std::make_unique<Job>(ThreadPool::of_size(share_steps ? 1 : threads_), batches, std::move(run_batch));
}

std::unique_ptr<Translations> Engine::begin(std::vector<Tokens> sources, const Search& search, int refinements,
                                            bool stop_early, int batch_size, std::vector<Pins> pins) const {
  search.check();
  require(!search.lm || search.lm->vocabulary_size() == model_.target_size, "the language model does not fit");
  require(!model_.length_head || (pins.empty() && !search.beam), "a length head takes no pins and no beam");
  if (refinements > 0) require_refinable();
  require(pins.empty() || pins.size() == sources.size(), "each source needs its pins");
  for (std::size_t sentence = 0; sentence < pins.size(); ++sentence) {
    check_pins(pins[sentence], int(sources[sentence].size()), model_.target_size);
  }
  auto begun = std::make_unique<Translations>();
  begun->results.resize(sources.size());
  begun->sources = std::move(sources);
  begun->pins = std::move(pins);
  auto best_words = [this, search, &pins = begun->pins](Lattice& lattice, int sentence) {
    if (!pins.empty()) pin_words(lattice, pins[sentence], model_.upsample);
    return find_best(lattice, search).words;
  };
  auto translate_batch = [=, &results = begun->results](const ExecutionContext& context, Encoded source, int first) {
    if (refinements > 0) source.memory.cache.resize(model_.decoder.layers.size());
    int sentence = first;
    for (Lattice& lattice : run_pass(context, model_, reverse_, source, nullptr, search)) {
      results[sentence].push_back(best_words(lattice, sentence));
      ++sentence;
    }
    Drafts& drafts = results[first];
    for (int step = 0; step < refinements; ++step) {
      Lattice lattice = run_pass(context, model_, reverse_, source, &drafts.back(), search)[0];
      drafts.push_back(best_words(lattice, first));
      if (stop_early && drafts[step + 1] == drafts[step]) break;
    }
  };
  // Sentences need different numbers of refinements, so a batch that is refined has only one.
  begun->job = begin_batches(begun->sources, refinements > 0 ? std::min(batch_size, 1) : batch_size, translate_batch);
  return begun;
}

std::vector<Drafts> Engine::translate(const std::vector<Tokens>& sources, const Search& search, int refinements,
                                      bool stop_early, int batch_size, const std::vector<Pins>& pins) const {
  std::unique_ptr<Translations> begun = begin(sources, search, refinements, stop_early, batch_size, pins);
  begun->job->work(kUntilDone);
  return std::move(begun->results);
}

std::vector<Lattice> Engine::lattices(const std::vector<Tokens>& sources, const std::vector<Tokens>& drafts,
                                      float length_scale) const {
  Search search;
  search.beam = 1;  // With any beam, a lattice keeps all the likely words.
  search.length_scale = length_scale;
  search.check();
  if (!drafts.empty()) {
    require(drafts.size() == sources.size(), "each source needs a draft");
    require_tokens(drafts, 0, model_.target_size);
    require_refinable();
  }
  std::vector<Lattice> results(sources.size());
  auto decode_batch = [&](const ExecutionContext& context, Encoded source, int first) {
    const Tokens* own_drafts = drafts.empty() ? nullptr : &drafts[first];
    std::vector<Lattice> found = run_pass(context, model_, reverse_, source, own_drafts, search);
    std::move(found.begin(), found.end(), results.begin() + first);
  };
  begin_batches(sources, kMaxBatchTokens, decode_batch)->work(kUntilDone);
  return results;
}

}  // namespace ladder
