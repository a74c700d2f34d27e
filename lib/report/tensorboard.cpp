#include "report/tensorboard.h"

#include <fmt/core.h>
#include <boost/crc.hpp>
#include <protozero/pbf_writer.hpp>

#include <bit>
#include <chrono>

#include "base/publish.h"
#include "base/text_writer.h"

namespace stagecoach {
namespace {

// Fields of TensorBoard's Event, Summary and Summary.Value.
constexpr protozero::pbf_tag_type kWallTime = 1;
constexpr protozero::pbf_tag_type kEventStep = 2;
constexpr protozero::pbf_tag_type kFileVersion = 3;
constexpr protozero::pbf_tag_type kSummary = 5;
constexpr protozero::pbf_tag_type kSummaryValue = 1;
constexpr protozero::pbf_tag_type kValueTag = 1;
constexpr protozero::pbf_tag_type kSimpleValue = 2;

using Scalars = std::vector<std::pair<std::string, double>>;

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <typename Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

/// The bytes, and their masked CRC-32C.
std::string with_crc(const std::string& bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  const auto sum = static_cast<std::uint32_t>(crc.checksum());
  return bytes + little_endian(std::rotr(sum, 15) + 0xa282ead8U);
}

std::string framed(const std::string& event) {
  return with_crc(little_endian(std::uint64_t{event.size()})) + with_crc(event);
}

std::string opening_event(double time) {
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(kWallTime, time);
  event.add_string(kFileVersion, "brain.Event:2");
  return framed(bytes);
}

std::string scalars_event(double time, size_t step, const Scalars& scalars) {
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(kWallTime, time);
  event.add_int64(kEventStep, static_cast<std::int64_t>(step));
  protozero::pbf_writer summary(event, kSummary);
  for (const auto& [tag, number] : scalars) {
    protozero::pbf_writer value(summary, kSummaryValue);
    value.add_string(kValueTag, tag);
    value.add_float(kSimpleValue, static_cast<float>(number));
  }
  summary.commit();
  return framed(bytes);
}

std::string step_event(double time, const StepRecord& record) {
  Scalars scalars{{"train/loss", record.loss},
                  {"train/grad_norm", record.grad_norm},
                  {"train/learning_rate", record.learning_rate},
                  {"train/batch_size", static_cast<double>(record.batch_size)},
                  {"train/tokens_per_second", record.tokens_per_second()},
                  {"train/memory_usage", record.memory_usage}};
  for (const Metric& metric : record.metrics) scalars.emplace_back("train/" + metric.name, metric.value);
  if (record.validation_loss) scalars.emplace_back("eval/loss", *record.validation_loss);
  for (const Metric& metric : record.validation_metrics) scalars.emplace_back("eval/" + metric.name, metric.value);
  return scalars_event(time, record.step, scalars);
}

File start_events(const fs::path& path, std::optional<double> initial_validation_loss, const History& history) {
  // Earlier launches' steps are dated as if they had just run.
  double time = wall_time();
  for (const StepRecord& record : history) time -= record.seconds;
  make_folder(folder_of(path));
  publish_file(path, [&](File& file) {
    TextWriter writer(file);
    writer.write(opening_event(time));
    if (initial_validation_loss) writer.write(scalars_event(time, 0, {{"eval/loss", *initial_validation_loss}}));
    for (const StepRecord& record : history) writer.write(step_event(time += record.seconds, record));
    writer.flush();
  });
  return File::open_to_append(path);
}

}  // namespace

TensorBoardLog::TensorBoardLog(const fs::path& folder, std::string_view run_name,
                               std::optional<double> initial_validation_loss, const History& history)
    : file_(start_events(folder / fmt::format("events.out.tfevents.{}", run_name), initial_validation_loss, history)) {}

void TensorBoardLog::add(const StepRecord& record) { file_.append(step_event(wall_time(), record)); }

}  // namespace stagecoach
