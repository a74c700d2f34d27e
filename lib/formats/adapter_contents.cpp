#include "formats/adapter_contents.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "formats/fused_experts.h"
#include "hub/file_names.h"
#include "model/architectures/unused_keys.h"
#include "model/model.h"

namespace stagecoach {
namespace {

/// Without what `peft` and the wrappers of training add to a module's name.
std::string plain_name(const std::string& stored) {
  std::string name = without_prefix(unwrapped_name(stored), kPeftPrefix);
  for (const char* part : {".token_adapter.base_layer.", ".base_layer.", ".modules_to_save."}) {
    name = replace_all(name, part, ".");
  }
  return name;
}

/// As `ModelSpec::bare_name`, from the names of any class that `transformers` loads the model as.
std::string bare_name_in(const ModelSpec& spec, std::string name) {
  for (const auto& [prefix, stored] : spec.stored_prefixes) {
    if (name.starts_with(stored)) name.replace(0, stored.size(), prefix);
  }
  name = spec.bare_name(name);
  return spec.wrapped ? without_prefix(name, "model.") : name;
}

std::string table_key(const ModelSpec& spec) { return spec.token_table + ".weight"; }
std::string head_key(const ModelSpec& spec) { return spec.head + ".weight"; }

std::uint64_t checksum_of(const SafetensorsFile& file, const std::string& name) {
  Hasher hasher;
  file.copy(file.tensors().at(name), [&](std::span<const std::byte> piece) { hasher.add(piece); });
  return hasher.value();
}

bool is_all_zero(const SafetensorsFile& file, const StoredTensor& stored) {
  bool zero = true;
  file.copy(stored, [&](std::span<const std::byte> piece) {
    zero = zero && std::ranges::count(piece, std::byte{0}) == std::ssize(piece);
  });
  return zero;
}

/// Fills an `AdapterContents`.
class ContentsReader {
 public:
  ContentsReader(AdapterContents& contents, const AdapterConfig& config, ModelSpec spec)
      : contents_(contents), file_(contents.file), config_(config), spec_(std::move(spec)), tied_(spec_.tied) {
    contents.vocab_size = AdapterContents::resized_vocabulary(file_, spec_).value_or(0);
    if (contents.vocab_size > 0) spec_.vocab_size = contents.vocab_size;
    spec_.tied = false;
    const Model outline(spec_, {});
    for (const auto& layer : outline.layers()) {
      for (const Parameter& parameter : layer->parameters()) {
        for (const NamedTensor& tensor : parameter.tensors) add_place(*layer, parameter, tensor);
      }
    }
  }

  void read(const std::vector<std::string>& ignored) {
    std::vector<std::string> of_vision;
    for (const auto& [stored, tensor] : file_.tensors()) {
      if (!spec_.wrapped || !is_of_vision(stored)) {
        take(stored);
      } else if (stored.find(".lora_") == std::string::npos ||
                 (stored.ends_with(kLoraB) && !is_all_zero(file_, tensor))) {
        // Training on text alone leaves the others as they began, where they change nothing.
        of_vision.push_back(plain_name(stored));
      }
    }
    require_ignored(of_vision, ignored, file_.path().string() + " holds",
                    "which changes how the model reads images, and would be lost");
    require_complete();
    settle_tables();
  }

 private:
  struct Place {
    std::string key;
    std::vector<size_t> shape;
    bool transposed;
    bool looked_up;
    bool in_block;
  };

  void add_place(const Layer& layer, const Parameter& parameter, const NamedTensor& tensor) {
    const std::string key = spec_.bare_name(tensor.name);
    const bool looked_up = layer.index() == 0 && key != spec_.layer_inputs.projection + ".weight";
    const Place place{key, tensor.shape, looked_up || parameter.use.inputs_in_rows, looked_up,
                      is_in_block(layer.index(), spec_.layers())};
    places_.emplace(beside_fused_experts(key), place);
    if (const std::optional<FusedPart> fused = fused_part_of(key)) fused_[fused->name].push_back(place);
  }

  [[noreturn]] void refuse_stray(const std::string& stored) const {
    throw InputError("{} holds {}, which belongs to no part of the model. Does the adapter belong to it?",
                     file_.path().string(), quote_some({stored}));
  }

  const Place& place_of(const std::string& name, const std::string& stored) {
    const auto found = places_.find(beside_fused_experts(bare_name_in(spec_, name)));
    if (found == places_.end()) refuse_stray(stored);
    contents_.changes_tables = contents_.changes_tables || (!found->second.in_block && found->second.shape.size() > 1);
    return found->second;
  }

  void require_shape(const std::string& stored, const std::vector<size_t>& shape) const {
    const StoredTensor& tensor = file_.tensors().at(stored);
    if (tensor.shape == shape && tensor.dtype) return;
    throw InputError("{}: {} is {} {}, but its \"r\" and the model ask for floats of {}.", file_.path().string(),
                     quote_some({stored}), tensor.dtype_name, format_shape(tensor.shape), format_shape(shape));
  }

  void take(const std::string& stored) {
    const std::string name = plain_name(stored);
    if (name.size() > kLongestName) refuse_stray(stored);
    // A module that is saved whole may come with the one that it replaces.
    if (config_.is_of_head(name) || name.find(".original_module.") != std::string::npos) return;
    if (name.ends_with(kTrainedRowsSuffix)) return take_rows(stored, name);
    const size_t cut = name.rfind(".lora_");
    if (cut == std::string::npos) {
      const Place& place = place_of(name, stored);
      require_shape(stored, place.shape);
      const bool is_copy = stored.find(kBaseLayer) != std::string::npos && place.shape.size() > 1;
      const bool is_table = place.key == table_key(spec_) || place.key == head_key(spec_);
      contents_.wholes[place.key] = {stored, !is_copy && (!is_table || config_.saves(name.substr(0, name.rfind('.'))))};
    } else if (const std::string module = name.substr(0, cut); module.ends_with(".experts")) {
      take_for_experts(stored, module, name.substr(cut));
    } else {
      take_part(stored, module, name.substr(cut));
    }
  }

  void take_part(const std::string& stored, const std::string& module, std::string_view part) {
    const Place& place = place_of(module + ".weight", stored);
    if (place.shape.size() != 2) refuse_stray(stored);
    const bool of_parameter = config_.targets_parameter(module + ".weight");
    // To keep a model tied, `peft` adapts the head too.
    if (!of_parameter && !(config_.keeps_tied() && place.key == head_key(spec_))) config_.require_targeted(module);
    AdapterContents::Update& update = contents_.updates[place.key];
    update.size = config_.size_for(of_parameter ? module + ".weight" : module);
    update.transposed = place.transposed;
    update.looked_up = place.looked_up;
    const size_t inputs = place.shape[place.transposed ? 0 : 1];
    const size_t outputs = place.shape[place.transposed ? 1 : 0];
    if (part == (place.looked_up ? kTableLoraA : kLoraA)) {
      require_shape(update.a = stored, {update.size.rank, inputs});
    } else if (part == (place.looked_up ? kTableLoraB : kLoraB)) {
      require_shape(update.b = stored, {outputs, update.size.rank});
    } else if (part.starts_with(kDoraLengths)) {
      require_shape(update.lengths = stored, {outputs});
    } else {
      refuse_stray(stored);
    }
  }

  /// `peft` wraps the experts' module once for each of its tensors that it adapts, the first innermost.
  void take_for_experts(const std::string& stored, const std::string& module, std::string_view part) {
    const bool expands =
        stored.find(kBaseLayer) != std::string::npos || !config_.targets_parameter(module + ".down_proj");
    const std::string name = module + (expands ? ".gate_up_proj" : ".down_proj");
    const auto found = fused_.find(beside_fused_experts(bare_name_in(spec_, name)));
    if (found == fused_.end() || (part != kLoraA && part != kLoraB)) refuse_stray(stored);
    if (!config_.targets_parameter(name)) {
      config_.config().refuse("target_parameters",
                              fmt::format("the adapter has tensors for {}, which that leaves out", name));
    }
    const std::vector<Place>& places = found->second;
    const Place& first = places.front();
    const AdapterContents::Update usual{.size = config_.size_for(name),
                                        .transposed = first.transposed,
                                        .experts = spec_.mixture.experts,
                                        .swapped = config_.swaps_expert_sides() && !first.transposed};
    const size_t inputs = first.shape[first.transposed ? 0 : 1];
    const size_t outputs = places.size() / usual.experts * first.shape[first.transposed ? 1 : 0];
    const size_t side = (part == kLoraB) != usual.swapped ? outputs : inputs;
    const size_t ranks = usual.experts * usual.size.rank;
    require_shape(stored, part == kLoraA ? std::vector{ranks, side} : std::vector{side, ranks});
    for (const Place& place : places) {
      AdapterContents::Update& update = contents_.updates.try_emplace(place.key, usual).first->second;
      if (update.experts == 0) refuse_stray(stored);
      (part == kLoraA ? update.a : update.b) = stored;
    }
  }

  void take_rows(const std::string& stored, const std::string& name) {
    const std::string key = place_of(name.substr(0, name.size() - kTrainedRowsSuffix.size()) + ".weight", stored).key;
    // `peft` ties the head's rows to the embedding's.
    if (tied_ && key == head_key(spec_)) return;
    const std::vector<Token> tokens = config_.tokens_of(name);
    const StoredTensor& tensor = file_.tensors().at(stored);
    const bool known =
        std::ranges::all_of(tokens, [&](Token token) { return static_cast<size_t>(token) < spec_.vocab_size; });
    if ((key != table_key(spec_) && key != head_key(spec_)) || !known || !tensor.dtype ||
        tensor.shape != std::vector{tokens.size(), spec_.width}) {
      config_.config().refuse(AdapterConfig::kTokensKey,
                              fmt::format("{} does not fit that and the model", quote_some({stored})));
    }
    contents_.rows[key] = {stored, tokens};
    if (tied_) contents_.rows[head_key(spec_)] = {stored, tokens};
  }

  void require_complete() const {
    if (config_.trains_tokens() && contents_.rows.empty()) {
      config_.config().refuse(AdapterConfig::kTokensKey, "the adapter holds no such rows");
    }
    if (contents_.updates.empty()) {
      throw InputError("{} holds no tensor. Save the adapter again.", file_.path().string());
    }
    for (const auto& [weight, update] : contents_.updates) {
      if (update.a.empty() || update.b.empty()) {
        throw InputError("{} has only one of lora_A and lora_B for \"{}\".", file_.path().string(), weight);
      }
      if (config_.uses_dora() != update.lengths.empty()) continue;
      config_.config().refuse("use_dora", fmt::format("the adapter has {} magnitude vector for {}",
                                                      update.lengths.empty() ? "no" : "a", weight));
    }
  }

  void settle_tables() {
    std::map<std::string, AdapterContents::Whole>& wholes = contents_.wholes;
    const std::array keys{table_key(spec_), head_key(spec_)};
    for (size_t own = 0; own < 2 && tied_; ++own) {
      const auto whole = wholes.find(keys[own]);
      const bool trained = whole != wholes.end() && whole->second.trained;
      if (contents_.updates.contains(keys[own]) || (trained && !config_.keeps_tied())) contents_.unties = true;
      if (whole == wholes.end() || (trained && !config_.keeps_tied())) continue;
      wholes.emplace(keys[1 - own], whole->second).first->second.trained |= trained;
    }
    const bool has_both = wholes.contains(keys[0]) && (wholes.contains(keys[1]) || spec_.sequence_head);
    if (tied_ && has_both &&
        checksum_of(file_, wholes.at(keys[0]).name) != checksum_of(file_, wholes.at(keys[1]).name)) {
      contents_.unties = true;
    }
    if (contents_.vocab_size > 0 && !has_both) {
      throw InputError(
          "{} has {} tokens in only one of the embedding and the head. Save it with save_embedding_layers=True.",
          file_.path().string(), contents_.vocab_size);
    }
  }

  static constexpr size_t kLongestName = 500;

  AdapterContents& contents_;
  const SafetensorsFile& file_;
  const AdapterConfig& config_;
  /// Untied, and with the adapter's vocabulary.
  ModelSpec spec_;
  bool tied_;
  /// By each tensor's bare name beside fused experts, and by that of each fused tensor.
  std::map<std::string, Place> places_;
  std::map<std::string, std::vector<Place>> fused_;
};

}  // namespace

std::optional<size_t> AdapterContents::resized_vocabulary(const SafetensorsFile& file, const ModelSpec& spec) {
  for (const auto& [stored, tensor] : file.tensors()) {
    const std::string key = bare_name_in(spec, plain_name(stored));
    const bool is_table = (key == table_key(spec) || key == head_key(spec)) && tensor.shape.size() == 2;
    if (is_table && tensor.shape[0] != spec.vocab_size && tensor.shape[0] > 0 && tensor.shape[1] == spec.width) {
      return tensor.shape[0];
    }
  }
  return std::nullopt;
}

AdapterContents::AdapterContents(const AdapterConfig& config, const ModelSpec& spec,
                                 const std::vector<std::string>& ignored)
    : file((config.require_implemented(), config.weights_path())) {
  ContentsReader(*this, config, spec).read(ignored);
  config.require_known_keys(ignored);
}

}  // namespace stagecoach
