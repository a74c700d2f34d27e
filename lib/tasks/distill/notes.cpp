#include "tasks/distill/notes.h"

#include <array>

#include "base/hash.h"

namespace stagecoach {
namespace {

File open_notes(const fs::path& path) {
  return path.empty() ? File::temporary() : is_there(path) ? File::open_to_update(path) : File::create(path);
}

std::uint64_t hash_of_sample(const Sample& sample) {
  Hasher hasher;
  for (const std::vector<Token>* list : {&sample.tokens, &sample.labels}) hasher.add(std::as_bytes(std::span(*list)));
  return hasher.value();
}

}  // namespace

TeacherNotes::TeacherNotes(const fs::path& path, const std::string& key, size_t samples)
    : file_(open_notes(path)), key_(hash_text(key)), starts_(samples, kAbsent) {
  const size_t size = file_.size();
  for (std::vector<float> words; end_ + sizeof(Heading) <= size;
       end_ += sizeof(Heading) + std::span(words).size_bytes()) {
    const Heading heading = heading_at(end_);
    if (heading.index >= samples || heading.words > (size - end_ - sizeof(Heading)) / sizeof(float)) break;
    words.resize(heading.words);
    file_.read(end_ + sizeof(Heading), std::as_writable_bytes(std::span(words)));
    if (heading.checksum != checksum_of(heading, words)) break;
    starts_[heading.index] = end_;
  }
  if (end_ < size) fs::resize_file(path, end_);
}

TeacherNotes::Heading TeacherNotes::heading_at(size_t start) const {
  Heading heading{};
  file_.read(start, std::as_writable_bytes(std::span(&heading, 1)));
  return heading;
}

std::uint64_t TeacherNotes::checksum_of(const Heading& heading, std::span<const float> words) const {
  const std::array parts{key_, heading.index, heading.sample_hash, hash_bytes(std::as_bytes(words))};
  return hash_bytes(std::as_bytes(std::span(parts)));
}

bool TeacherNotes::has(size_t index, const Sample& sample) const {
  return starts_[index] != kAbsent && heading_at(starts_[index]).sample_hash == hash_of_sample(sample);
}

void TeacherNotes::add(size_t index, const Sample& sample, std::span<const float> words) {
  Heading heading{index, hash_of_sample(sample), words.size(), 0};
  heading.checksum = checksum_of(heading, words);
  file_.write(end_, std::as_bytes(std::span(&heading, 1)));
  file_.write(end_ + sizeof(Heading), std::as_bytes(words));
  starts_[index] = std::exchange(end_, end_ + sizeof(Heading) + words.size_bytes());
}

std::vector<float> TeacherNotes::read(std::span<const size_t> indices) const {
  std::vector<size_t> offsets{0};
  for (const size_t index : indices) offsets.push_back(offsets.back() + heading_at(starts_[index]).words);
  std::vector<float> words(offsets.back());
  for (size_t at = 0; at < indices.size(); ++at) {
    const std::span<float> own = std::span(words).subspan(offsets[at], offsets[at + 1] - offsets[at]);
    file_.read(starts_[indices[at]] + sizeof(Heading), std::as_writable_bytes(own));
  }
  return words;
}

}  // namespace stagecoach
