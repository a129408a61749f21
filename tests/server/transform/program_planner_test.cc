#include "server/transform/program_planner.h"

#include <gmock/gmock.h>

#include "stoker/error.h"
#include "tests/support/messages.h"

namespace stoker::transform {
namespace {

std::string planned(const std::string& pipeline, bool has_masks = false, int position = 0) {
  const auto spec = parsed<proto::Pipeline>(pipeline);
  proto::Program program;
  ProgramPlanner(spec, {.channels = 3}, has_masks)
      .plan({40, 20, 3}, Random(1, 2, 3, position), 0, program);
  return program.DebugString();
}

std::string program_of(const std::string& text) {
  return parsed<proto::Program>(text).DebugString();
}

TEST(ProgramPlanner, EveryKindOfMessageHasATransform) {
  const auto* kinds = proto::Transform::descriptor()->oneof_decl(0);
  for (int i = 0; i < kinds->field_count(); ++i) {
    const std::string name(kinds->field(i)->name());
    try {
      planned("transforms { " + name + " {} }");
    } catch (const ConfigError& error) {
      EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("unknown"))) << name;
    }
  }
  EXPECT_THAT([] { planned("transforms {}"); },
              testing::ThrowsMessage<ConfigError>(testing::HasSubstr("unknown")));
}

TEST(ProgramPlanner, TheFixedStartEndsAtTheFirstRandomTransform) {
  EXPECT_EQ(planned(R"(transforms { resize { shorter_side: 10 } }
                       transforms { random_flip { probability: 1 } }
                       transforms { center_crop { size { width: 4 height: 10 } } })"),
            program_of(R"(inputs { fixed_operations: 1 chain {
                            operations { resize { size { width: 20 height: 10 } } }
                            operations { flip: HORIZONTAL }
                            operations { crop { left: 8 width: 4 height: 10 } } } })"));
}

TEST(ProgramPlanner, AMaskGetsTheImagesMovesAndNoneOfItsColours) {
  EXPECT_EQ(planned(R"(mask_fill: 255 transforms { solarize { threshold: 5 } }
                       transforms { pad { left: 1 fill: [1, 2, 3] } }
                       transforms { resize { size { width: 4 height: 4 } } })",
                    true),
            program_of(R"(inputs { chain { operations { solarize: 5 }
                            operations { pad { left: 1 fill: [1, 2, 3] } }
                            operations { resize { size { width: 4 height: 4 } } } } }
                          inputs { chain { operations { pad { left: 1 fill: 255 } }
                            operations { resize { size { width: 4 height: 4 } interpolation: NEAREST } }
                          } })"));
}

TEST(ProgramPlanner, AProgramDependsOnItsRandomNumbersAlone) {
  const std::string views = R"(views { transforms { rand_augment { operations: 3 bins: 31 } } }
                               views { transforms { random_crop { size { width: 9 height: 9 } } } })";
  EXPECT_EQ(planned(views, false, 7), planned(views, false, 7));
  EXPECT_NE(planned(views, false, 7), planned(views, false, 8));
}

}  // namespace
}  // namespace stoker::transform
