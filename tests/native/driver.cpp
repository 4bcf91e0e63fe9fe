// The engine without Python, to run under an emulator or a sanitizer. `test_native_builds.py` builds it.
//
//   driver kernels                          check the kernels, and print their names
//   driver translate WEIGHTS REVERSE LM     translate lines of token ids from standard input, with one refinement
//   driver fuzz WEIGHTS REVERSE LM SEED N   do the same with N damaged copies of the files
#include "driver.h"

#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <sstream>

#include "engine.h"

using namespace ladder;

namespace {

// On the heap, where the sanitizer knows its end.
using File = std::vector<char>;

File read_file(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::vector<Tokens> read_sources() {
  std::vector<Tokens> sources;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    sources.emplace_back(std::istream_iterator<int32_t>(words), std::istream_iterator<int32_t>());
  }
  return sources;
}

std::vector<Drafts> translate(const std::vector<File>& files, const std::vector<Tokens>& sources,
                              const Kernels& kernels, int beam) {
  auto tensors = [&](int number) { return Tensors(files[number].data(), files[number].size()); };
  Model model(tensors(0)), reverse(tensors(1));
  LanguageModel lm(tensors(2));
  Search search{model.length_head ? 0 : beam, 0, &lm, 0.3f, 1.5f};
  search.length_scale = 1.12f;
  return Engine(model, &reverse, kernels, 2).translate(sources, search, 1, false, 64);
}

// Aims at the fields of the list of tensors and at the tensors' first values, since most other bytes are weights.
void damage(File& file, std::mt19937& random) {
  constexpr std::size_t kHeader = 16, kEntry = 128, kFields = 104, kOffset = 120;
  constexpr uint32_t kOddValues[] = {0,   1,    2,       3,          63,         64,         65,
                                     128, 4096, 1 << 27, 0x7f7fffff, 0x7fffffff, 0x80000000, ~0u};
  uint32_t count, data;
  std::memcpy(&count, &file[kHeader - 4], 4);
  std::size_t entry = kHeader + random() % count * kEntry;
  std::memcpy(&data, &file[entry + kOffset], 4);
  std::size_t places[] = {entry + kFields + random() % 6 * 4, data, data + random() % 64 * 4, random() % file.size()};
  std::size_t place = std::min(places[random() % 4], file.size() - 4);
  uint32_t value;
  std::memcpy(&value, &file[place], 4);
  uint32_t values[] = {kOddValues[random() % std::size(kOddValues)],
                       value + 1,
                       value - 1,
                       value * 2,
                       value + 64,
                       value - 64,
                       uint32_t(random())};
  std::memcpy(&file[place], &values[random() % std::size(values)], 4);
  if (random() % 20 == 0) std::memcpy(&file[kHeader - 4], &values[0], 4);
  if (random() % 20 == 0) file = File(file.begin(), file.begin() + (random() % 2 ? entry : data));
}

void fuzz(const std::vector<File>& originals, const std::vector<Tokens>& sources, unsigned seed, int rounds) {
  std::mt19937 random(seed);
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    std::vector<File> files = originals;
    damage(files[random() % 3], random);
    try {
      translate(files, sources, *usable_kernels()[random() % usable_kernels().size()], random() % 2 * 8);
    } catch (const std::invalid_argument&) {
      ++refused;
    }
  }
  std::cout << refused << " refused\n";
}

}  // namespace

int main(int count, char** words) {
  std::vector<std::string> args(words + 1, words + count);
  if (args.at(0) == "kernels") return check_kernels(), 0;
  std::vector<File> files = {read_file(args.at(1)), read_file(args.at(2)), read_file(args.at(3))};
  if (args[0] == "fuzz") return fuzz(files, read_sources(), std::stoi(args.at(4)), std::stoi(args.at(5))), 0;
  for (const Drafts& drafts : translate(files, read_sources(), find_kernels(""), 8)) {
    for (int32_t word : drafts.back()) std::cout << word << ' ';
    std::cout << '\n';
  }
}
