#include "server/remote/aws_settings.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fstream>

#include "common/environment.h"
#include "common/fail.h"
#include "common/location.h"
#include "common/text.h"

namespace stoker::remote {
namespace {

using Section = std::map<std::string, std::string>;

std::string file_named(const char* variable, const char* usual) {
  const std::string path = env_text(variable).value_or(usual);
  return path.starts_with("~/") ? env_text("HOME").value_or("") + path.substr(1) : path;
}

/// "[ profile  'a b' ] # note" gives "profile a b".
std::string title_in(const std::string& line) {
  std::string title;
  for (const char c : line.substr(1, line.find(']') - 1)) {
    const bool is_blank = c == ' ' || c == '\t';
    if (c == '"' || c == '\'' || (is_blank && title.ends_with(' '))) continue;
    title += is_blank ? ' ' : c;
  }
  return boost::trim_copy(title);
}

/// By title. Empty if there is no such file.
std::map<std::string, Section> read_sections(const std::string& path) {
  std::map<std::string, Section> sections;
  std::ifstream file(path);
  if (!file && errno != ENOENT && errno != ENOTDIR)
    fail<ConfigError>("cannot read {}: {}", path, errno_text());
  Section* section = nullptr;
  // The setting without a value that indented ones belong to, and its own indentation.
  std::string parent;
  std::size_t parent_indent = 0;
  int number = 0;
  for (std::string whole; std::getline(file, whole);) {
    ++number;
    if (whole.find('\0') != std::string::npos || whole.find('\r') < whole.size() - 1) {
      fail<ConfigError>("{} is UTF-16, or its lines end in CR; save it as plain UTF-8", path);
    }
    const std::string line = boost::trim_copy(std::string(without_bom(whole)));
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (line[0] == '[' && line.find(']') != std::string::npos) {
      section = &sections[title_in(line)];
      parent.clear();
      continue;
    }
    const std::size_t equals = line.find_first_of("=:");
    if (section == nullptr || equals == std::string::npos) {
      fail<ConfigError>("{}, line {}: it is neither a [section] nor a setting within one", path,
                        number);
    }
    const std::string key = boost::to_lower_copy(boost::trim_copy(line.substr(0, equals)));
    const std::string value = boost::trim_copy(line.substr(equals + 1));
    const std::size_t indent = whole.find_first_not_of(" \t");
    if (!parent.empty() && indent > parent_indent) {
      (*section)[fmt::format("{}.{}", parent, key)] = value;
      continue;
    }
    (*section)[key] = value;
    parent = value.empty() ? key : "";
    parent_indent = indent;
  }
  return sections;
}

/// The first of the variables that is set, or else the profile's value.
std::string setting(std::initializer_list<const char*> variables, const std::string& of_profile) {
  for (const char* variable : variables) {
    if (const auto value = env_text(variable)) return boost::trim_copy(*value);
  }
  return of_profile;
}

}  // namespace

AwsProfile::AwsProfile() : name_(setting({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default")) {
  const std::string config_file = file_named("AWS_CONFIG_FILE", "~/.aws/config");
  const std::string keys_file = file_named("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  auto config = read_sections(config_file);
  auto keys = read_sections(keys_file);
  if (name_ != "default" && !keys.contains(name_) && !config.contains("profile " + name_)) {
    fail<ConfigError>("AWS_PROFILE is {}, but neither {} nor {} has that profile", in_quotes(name_),
                      keys_file, config_file);
  }
  values_ = keys[name_];
  values_.merge(config["profile " + name_]);
  if (name_ == "default") values_.merge(config[name_]);
  const std::string own_endpoint = config["services " + (*this)["services"]]["s3.endpoint_url"];
  if (!own_endpoint.empty()) values_["s3.endpoint_url"] = own_endpoint;
}

std::string AwsProfile::operator[](const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "" : found->second;
}

AwsSettings::AwsSettings() {
  const AwsProfile profile;
  const std::string for_s3 = profile["s3.endpoint_url"];
  endpoint = setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                     for_s3.empty() ? profile["endpoint_url"] : for_s3);
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.empty() && !is_http_url(endpoint)) {
    throw ConfigError(
        "the endpoint in AWS_ENDPOINT_URL or the profile must begin with https:// or http://");
  }
  if (!endpoint.empty()) check_url(endpoint);
  region = setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]);
  if (region.empty()) region = "us-east-1";
  if (percent_encoded(region) != region)
    throw ConfigError("the region in AWS_REGION or the profile is not a name such as us-east-1");
  certificates = setting({"AWS_CA_BUNDLE"}, profile["ca_bundle"]);
  addressing_style = profile["s3.addressing_style"];
}

}  // namespace stoker::remote
