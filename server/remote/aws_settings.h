#pragma once
// The variables and files that AWS's own tools read, with their order of precedence. Calls throw
// ConfigError, whose message never quotes a value.

#include <map>
#include <string>

namespace stoker::remote {

/// The chosen profile, as the files have it now.
class AwsProfile {
 public:
  AwsProfile();

  const std::string& name() const { return name_; }
  /// Empty if it is not set. A nested setting is named as in "s3.addressing_style".
  std::string operator[](const std::string& key) const;

 private:
  std::string name_;
  std::map<std::string, std::string> values_;
};

struct AwsSettings {
  AwsSettings();

  /// Empty for AWS itself.
  std::string endpoint;
  std::string region;
  std::string certificates;
  /// "path", "virtual", or anything else for the usual one.
  std::string addressing_style;
};

}  // namespace stoker::remote
