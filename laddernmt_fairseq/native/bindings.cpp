// The module `_engine`. `_engine.pyi` has its types.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "engine.h"

namespace py = pybind11;
using namespace py::literals;
using namespace ladder;

namespace {

using WithoutGil = py::call_guard<py::gil_scoped_release>;
// A slot as Python sees it: the blank's logit, and each word with its logit.
using SlotTuple = std::pair<float, std::vector<std::pair<int32_t, float>>>;

// A model that points into a Python buffer, such as a memory map, and keeps that buffer open.
template <class Content>
struct Stored {
  explicit Stored(const py::buffer& file) : view(file.request()), content(Tensors(view.ptr, view.size)) {}

  py::buffer_info view;
  Content content;
};

template <class Content>
const Content* content_of(const Stored<Content>* stored) {
  return stored ? &stored->content : nullptr;
}

Lattice to_lattice(const std::vector<SlotTuple>& slots) {
  Lattice lattice;
  for (const auto& [blank, words] : slots) {
    Slot& slot = lattice.slots.emplace_back();
    slot.blank = blank;
    for (auto [word, logit] : words) slot.offer({word, logit});
  }
  return lattice;
}

std::vector<SlotTuple> to_tuples(const Lattice& lattice) {
  std::vector<SlotTuple> slots;
  for (const Slot& slot : lattice.slots) {
    auto& words = slots.emplace_back(slot.blank, SlotTuple::second_type()).second;
    for (int rank = 0; rank < slot.count; ++rank) words.emplace_back(slot.words[rank].word, slot.words[rank].logit);
  }
  return slots;
}

void require_known(const LanguageModel& lm, int32_t word) {
  require(0 <= word && word < lm.vocabulary_size(), "a word is not in the language model's vocabulary");
}

std::vector<float> score_words(const Stored<LanguageModel>& lm, const Tokens& words) {
  std::vector<float> scores;
  LanguageModel::Context context = lm.content.sentence_start();
  for (int32_t word : words) {
    require_known(lm.content, word);
    scores.push_back(lm.content.score(LanguageModel::Context(context), word, context));
  }
  return scores;
}

std::pair<Tokens, double> search_lattice(const Search& search, Lattice lattice) {
  for (Slot& slot : lattice.slots) {
    slot.trim(search.margin());
    for (int rank = 0; search.lm && rank < slot.count; ++rank) require_known(*search.lm, slot.words[rank].word);
  }
  Hypothesis best = find_best(lattice, search);
  return {std::move(best.words), best.score};
}

Search make_search(const Stored<LanguageModel>* lm, int beam, float blank_penalty, float lm_weight, float length_bonus,
                   float floor, float length_scale) {
  Search search{beam, blank_penalty, content_of(lm), lm_weight, length_bonus, floor, length_scale};
  search.check();
  return search;
}

Engine make_engine(const Stored<Model>& model, const Stored<Model>* reverse, int threads, const std::string& kernels) {
  return Engine(model.content, content_of(reverse), find_kernels(kernels), threads);
}

std::unique_ptr<Translations> begin_translations(const Engine& engine, std::vector<Tokens> sources,
                                                 const Search& search, int refinements, bool stop_early, int batch_size,
                                                 std::vector<Pins> pins) {
  return engine.begin(std::move(sources), search, refinements, stop_early, batch_size, std::move(pins));
}

// The results can be taken only once.
std::optional<std::vector<Drafts>> results_within(Translations& begun, double seconds) {
  return begun.job->work(seconds) ? std::optional(std::move(begun.results)) : std::nullopt;
}

}  // namespace

PYBIND11_MODULE(_engine, module) {
  module.attr("MAX_CANDIDATES") = kMaxCandidates;
  module.def("usable_kernels", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : usable_kernels()) names.push_back(kernels->name);
    return names;
  });

  py::class_<Stored<Model>>(module, "Model")
      .def(py::init<py::buffer>())
      .def_property_readonly("source_size", [](const Stored<Model>& model) { return model.content.embedding.size; })
      .def_property_readonly("target_size", [](const Stored<Model>& model) { return model.content.target_size; })
      .def_property_readonly("has_length_head",
                             [](const Stored<Model>& model) { return model.content.length_head.has_value(); });

  py::class_<Stored<LanguageModel>>(module, "LanguageModel").def(py::init<py::buffer>()).def("score", score_words);

  py::class_<Lattice>(module, "Lattice").def(py::init(&to_lattice)).def_property_readonly("slots", to_tuples);

  py::class_<Search>(module, "Search")
      .def(py::init(&make_search), "lm"_a = nullptr, "beam"_a = 0, "blank_penalty"_a = 0, "lm_weight"_a = 0,
           "length_bonus"_a = 0, "floor"_a = Search().floor, "length_scale"_a = 1, py::keep_alive<1, 2>())
      .def("best", search_lattice);

  py::class_<Translations>(module, "Translations")
      .def(py::init(&begin_translations), py::keep_alive<1, 2>(), py::keep_alive<1, 4>())
      .def("results_within", results_within, WithoutGil());

  py::class_<Engine>(module, "Engine")
      .def(py::init(&make_engine), "model"_a, "reverse"_a, "threads"_a, "kernels"_a = "", py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>())
      .def("translate", &Engine::translate, "sources"_a, "search"_a, "refinements"_a, "stop_early"_a, "batch_size"_a,
           "pins"_a = std::vector<Pins>(), WithoutGil())
      .def("lattices", &Engine::lattices, "sources"_a, "drafts"_a = std::vector<Tokens>(), "length_scale"_a = 1,
           WithoutGil());
}
