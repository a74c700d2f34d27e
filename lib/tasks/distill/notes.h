#pragma once

#include <vector>

#include "base/file.h"
#include "data/dataset.h"

namespace stagecoach {

/// A teacher's numbers for some samples, in one file that only grows. Each entry has a checksum that covers the key,
/// so what a crash, a fault or another run left is dropped from there on. Each also says which tokens it is for.
class TeacherNotes {
 public:
  /// `key` describes all that the numbers depend on, but for the samples. Without a path, the file is temporary.
  TeacherNotes(const fs::path& path, const std::string& key, size_t samples);

  fs::path folder() const { return file_.path().parent_path(); }
  /// `sample` is the one at that index, as the teacher reads it.
  bool has(size_t index, const Sample& sample) const;
  void add(size_t index, const Sample& sample, std::span<const float> words);
  /// Of those samples, one after another.
  std::vector<float> read(std::span<const size_t> indices) const;
  void sync() { file_.sync(); }

 private:
  static constexpr size_t kAbsent = SIZE_MAX;

  struct Heading {
    std::uint64_t index;
    std::uint64_t sample_hash;
    std::uint64_t words;
    std::uint64_t checksum;
  };

  Heading heading_at(size_t start) const;
  std::uint64_t checksum_of(const Heading& heading, std::span<const float> words) const;

  File file_;
  std::uint64_t key_;
  /// Where each sample's latest entry is.
  std::vector<size_t> starts_;
  size_t end_ = 0;
};

}  // namespace stagecoach
