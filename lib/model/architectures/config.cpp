#include "model/architectures/config.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace stagecoach {

Config::Config(std::string_view text, const std::string& origin)
    : json_(std::make_shared<Json>(parse_json(text, origin))), origin_(origin) {
  if (!json_->is_object()) throw InputError("{} must hold a JSON object.", origin_);
  list_unread();
}

void Config::list_unread() const {
  for (const auto& item : json_->items()) {
    if (!item.value().is_null()) unread_->insert(prefix_ + item.key());
  }
}

std::vector<std::string> Config::unread_keys() const { return {unread_->begin(), unread_->end()}; }

const Json* Config::find(const std::string& key) const {
  unread_->erase(prefix_ + key);
  const auto found = json_->find(key);
  return found == json_->end() || found->is_null() ? nullptr : &*found;
}

bool Config::mentions(const std::string& key) const { return json_->contains(key); }

bool Config::has(const std::string& key) const {
  const Json* value = find(key);
  return value && !value->empty() && *value != false;
}

size_t Config::size(const std::string& key, size_t fallback, size_t most) const {
  const Json* value = find(key);
  if (!value) return fallback;
  const double number = value->is_number() ? value->get<double>() : 0;
  if (number < 1 || number > static_cast<double>(most) || number != std::floor(number)) {
    refuse(key, fmt::format("it must be a whole number from 1 to {}", most));
  }
  return static_cast<size_t>(number);
}

size_t Config::heads(const std::string& key, size_t fallback, size_t width) const {
  const size_t count = size(key, fallback);
  if (width % count != 0) refuse(key, fmt::format("it must divide the width, {}", width));
  return count;
}

std::optional<size_t> Config::index(const std::string& key, size_t count) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  const auto limit = static_cast<double>(count);
  const double number = value->is_number_integer() ? value->get<double>() : limit;
  if (number < -limit || number >= limit) refuse(key, fmt::format("it must be a whole number below {}", count));
  // Python counts a negative index from the end.
  return static_cast<size_t>(number < 0 ? number + limit : number);
}

double Config::number(const std::string& key, double fallback) const {
  const Json* value = find(key);
  if (!value) return fallback;
  if (!value->is_number() || *value < 0) refuse(key, "it must be a number, and not negative");
  return value->get<double>();
}

bool Config::flag(const std::string& key, bool fallback) const {
  const Json* value = find(key);
  if (value && !value->is_boolean()) refuse(key, "it must be true or false");
  return value ? value->get<bool>() : fallback;
}

std::string Config::text(const std::string& key, std::string_view fallback) const {
  const Json* value = find(key);
  if (value && !value->is_string()) refuse(key, "it must be a string");
  return value ? value->get<std::string>() : std::string(fallback);
}

bool Config::lists(const std::string& key, std::string_view item) const {
  const Json* value = find(key);
  return value && std::find(value->begin(), value->end(), Json(item)) != value->end();
}

Activation Config::activation(const std::string& key, std::string_view fallback) const {
  const std::string name = text(key, fallback);
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return Activation::kGeluTanh;
  if (name == "gelu") return Activation::kGeluErf;
  if (name == "silu" || name == "swish") return Activation::kSilu;
  if (name == "relu") return Activation::kRelu;
  refuse(key, "only gelu, gelu_new, gelu_fast, gelu_pytorch_tanh, relu and silu are implemented");
}

Config Config::object(const std::string& key) const {
  const Json* value = find(key);
  if (value && !value->is_object()) refuse(key, "it must be an object");
  Config inner(value ? dump_json(*value) : "{}", fmt::format("{}, in \"{}\"", origin_, key));
  inner.prefix_ = prefix_ + key + ".";
  inner.unread_ = unread_;
  inner.list_unread();
  return inner;
}

std::vector<std::string> Config::items(const std::string& key) const {
  std::vector<std::string> items;
  if (const Json* value = find(key)) {
    for (const Json& item : *value) items.push_back(item.is_string() ? item.get<std::string>() : dump_json(item));
  }
  return items;
}

std::vector<std::string> Config::keys_of(const std::string& key) const {
  std::vector<std::string> keys;
  if (const Json* value = find(key); value && value->is_object()) {
    for (const auto& member : value->items()) keys.push_back(member.key());
  }
  return keys;
}

bool Config::is_text(const std::string& key) const {
  const Json* value = find(key);
  return value && value->is_string();
}

void Config::refuse(const std::string& key, std::string_view reason) const {
  const Json* value = find(key);
  throw InputError("{}: \"{}\" is {:.120}, but {}.", origin_, key, value ? dump_json(*value) : "not given", reason);
}

}  // namespace stagecoach
