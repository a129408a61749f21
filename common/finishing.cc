#include "common/finishing.h"

#include <cmath>

#include "common/fail.h"
#include "proto/pipeline.pb.h"

namespace stoker {
namespace {

float for_channel(const google::protobuf::RepeatedField<float>& values, const char* name,
                  int channel, int channels) {
  if (values.size() != 1 && values.size() != channels) {
    fail<ConfigError>("Normalize has {} values for {}, but the images have {} channel(s)",
                      values.size(), name, channels);
  }
  const float value = values[values.size() == 1 ? 0 : channel];
  if (!std::isfinite(value)) fail<ConfigError>("Normalize has a {} of {}", name, value);
  return value;
}

}  // namespace

Finishing make_finishing(const proto::Finish& finish, int channels) {
  if (finish.dtype() < 0 || finish.dtype() > proto::BFLOAT16 || finish.dtype() == proto::INT64) {
    throw ConfigError("images can be uint8, float32, float16 or bfloat16; choose one as dtype");
  }
  Finishing finishing{.dtype = static_cast<DType>(finish.dtype()),
                      .channels_last = finish.channels_last(),
                      .normalize = !finish.mean().empty() || !finish.std().empty()};
  if (!finishing.normalize) return finishing;
  if (finishing.dtype == DType::kUint8) throw ConfigError("Normalize needs ToTensor before it");
  for (int channel = 0; channel < channels; ++channel) {
    finishing.mean[channel] = for_channel(finish.mean(), "mean", channel, channels);
    finishing.std[channel] = for_channel(finish.std(), "std", channel, channels);
    if (finishing.std[channel] == 0) throw ConfigError("Normalize cannot divide by a std of 0");
  }
  return finishing;
}

}  // namespace stoker
