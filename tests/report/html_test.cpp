#include <doctest/doctest.h>

#include <limits>

#include "base/publish.h"
#include "report/html/curve.h"
#include "report/report.h"
#include "schedules/generators.h"
#include "support/scratch.h"

namespace stagecoach::test {
namespace {

Report example_report(size_t steps, size_t ranks) {
  Report report;
  report.model = "some-model";
  report.schedule = "1f1b";
  report.command = "stagecoach train --steps 9";
  report.checkpointing.policy = "full";
  for (size_t step = 1; step <= steps; ++step) {
    const double noise = ratio(step * step * 7919 % 1009, 1009);
    const double loss = 2 + 3 / (1 + 20 * ratio(step, steps)) + noise / 4;
    report.steps.push_back({step, loss, 1 + noise, 1e-3 * (1 - ratio(step - 1, steps)), 64 + 64 * step / steps, 2, 4096,
                            0.5 + noise / 8, 0.5 + 0.3 * ratio(step, steps), 0.9});
    if (step % 10 == 0) report.steps.back().validation_loss = loss + 0.3;
    report.batching.history.push_back({step, 64, "the ranks were idle"});
  }
  report.batching.batch_size_changes = steps > 0 ? steps - 1 : 0;

  const Schedule schedule = one_f_one_b(ranks, 2 * ranks);
  const Timeline timeline = simulate(schedule, uniform_costs(schedule));
  for (size_t index = 0; index < ranks; ++index) {
    RankReport& rank = report.ranks.emplace_back();
    rank.rank = index;
    rank.host = "node" + std::to_string(index);
    rank.budget_bytes = 4 * kGiB;
    rank.planned.weights = 3 * kGiB;
    rank.measured = {.peak_rss_bytes = 3 * kGiB - 16 * kMiB * index, .compute_seconds = 30, .wait_seconds = 5};
    for (const auto& [action, start, end] : timeline.spans[index]) {
      rank.last_step.push_back({action, 5000 + start / 1000, 5000 + end / 1000});
    }
    report.checkpointing.add({index, "block", {.layers = {1, 3}, .peak = {kMiB, 10 * kMiB}, .recomputations = 4}});
  }
  return report;
}

size_t count_of(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// Also checks what holds for every page: tags close in order, nothing is fetched or run, and numbers are finite.
std::string page_of(const Report& report) {
  const Scratch scratch;
  publish_file(scratch / "report.html", [&](File& file) { write_html_report(report, file); });
  std::string page = read_bytes(scratch / "report.html", 16 * kMiB);

  std::vector<std::string> open;
  bool nested = true;
  for (size_t at = page.find("<html"); at != std::string::npos; at = page.find('<', at + 1)) {
    const std::string name = page.substr(at + 1, page.find_first_of(" >", at) - at - 1);
    if (name.starts_with('/')) {
      nested = nested && !open.empty() && "/" + open.back() == name;
      if (nested) open.pop_back();
    } else if (name != "meta" && page[page.find('>', at) - 1] != '/') {
      open.push_back(name);
    }
  }
  CHECK(nested);
  CHECK(open.empty());
  for (const std::string part : {"<script", "<link", "<img", "src=", "href=", "url(", "@import", "nan", "inf"}) {
    CAPTURE(part);
    CHECK_FALSE(contains(page, part));
  }
  return page;
}

}  // namespace

TEST_CASE("the page shows the run") {
  const std::string page = page_of(example_report(30, 2));
  for (const std::string part :
       {"<h1>some-model</h1>", "Stopped after 30 steps", "Validation loss", "</i>validation", "Learning rate",
        "Speed, in tokens a second", "Batch size against memory", "the ranks were idle", "<td>node1</td>",
        "<td>3.00 GiB</td><td>4.00 GiB</td><td>75.0%</td>", "saving 90.0%", "<pre>stagecoach train --steps 9</pre>"}) {
    CAPTURE(part);
    CHECK(contains(page, part));
  }
}

TEST_CASE("the page's timeline is in milliseconds from the step's first action") {
  const std::string page = page_of(example_report(3, 2));
  CHECK(contains(page, "<title>0F0: 0 to 1</title>"));
  CHECK(contains(page, "<title>1F0: 1 to 2</title>"));
}

TEST_CASE("users' text stays text on the page") {
  const std::string text = "</title></pre><script>\"a\" & 'b'";
  Report report = example_report(3, 1);
  const std::vector<std::string*> fields{
      &report.model,       &report.schedule,      &report.command,        &report.cpu,
      &report.blas_kernel, &report.ranks[0].host, &report.ranks[0].holds, &report.batching.history[0].reason};
  for (std::string* field : fields) *field = text;
  // The model is also in the title.
  CHECK(count_of(page_of(report), "&#60;/title&#62;&#60;/pre&#62;&#60;script&#62;&#34;a&#34; &#38; &#39;b&#39;") ==
        fields.size() + 1);
}

TEST_CASE("the page of a long run on many ranks is small, and its axis reaches a single spike") {
  Report report = example_report(100'000, 64);
  report.steps[54'321].grad_norm = 777;
  const std::string page = page_of(report);
  CHECK(page.size() < 600 * kKiB);
  CHECK(contains(page, "<td>node63</td>"));
  CHECK(contains(page, ">100,000</text>"));
  CHECK(contains(page, ">800</text>"));
}

TEST_CASE("a page needs neither many steps, nor validation, nor a step in this launch") {
  const std::string one_step = page_of(example_report(1, 1));
  CHECK(contains(one_step, "<title>step 1: 0.001</title>"));
  CHECK_FALSE(contains(one_step, "alidation"));
  CHECK(contains(page_of(example_report(0, 1)), "after 0 steps"));

  Report resumed = example_report(5, 2);
  resumed.finished = true;
  resumed.checkpointing = {};
  resumed.steps[2].grad_norm = std::numeric_limits<double>::infinity();
  for (RankReport& rank : resumed.ranks) rank.last_step.clear();
  const std::string page = page_of(resumed);
  CHECK(contains(page, "Finished after 5 steps"));
  CHECK(contains(page, "This launch ran no step"));
}

TEST_CASE("a curve keeps the extremes and the mean of the steps that share a bin") {
  Curve curve(4 * Curve::kMostBins - 1);
  for (size_t step = 0; step < 4 * Curve::kMostBins; ++step) curve.add(step, step == 41 ? 9 : step == 42 ? -3 : 1);
  REQUIRE(curve.bins().size() == Curve::kMostBins);
  const Curve::Bin& bin = curve.bins()[10];
  CHECK(bin.step == doctest::Approx(41.5));
  CHECK(bin.mean == doctest::Approx(2));
  CHECK(bin.least == -3);
  CHECK(bin.most == 9);
}

}  // namespace stagecoach::test
