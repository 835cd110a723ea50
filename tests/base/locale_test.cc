// Files under a locale that writes 1234.5 as 1.234,5.
#include <gtest/gtest.h>

#include <clocale>
#include <cstdlib>
#include <locale>
#include <string>

#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "tests/support/scratch_folder.h"

namespace piazzi {
namespace {

class LocaleTest : public ::testing::Test {
 protected:
  ~LocaleTest() override {
    std::locale::global(std::locale::classic());
    unsetenv("LOCPATH");
  }

  // `copy` reads a file and writes it again, and returns what it wrote.
  template <typename Copy>
  void ExpectTheSameUnderCommas(const Copy& copy) {
    const std::string plain = copy();
    // Few machines have such a locale installed. The tool's status complains of the other
    // categories.
    folder_.Write(
        "rules",
        "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n");
    folder_.Write("map",
                  "<code_set_name> ASCII\nCHARMAP\n<U002C> \\x2c\n<U002E> \\x2e\nEND CHARMAP\n");
    const std::string command =
        "cd '" + folder_.Path() + "' && localedef -c --quiet -f ./map -i ./rules ./commas";
    ASSERT_NE(std::system(command.c_str()), -1);
    setenv("LOCPATH", folder_.Path().c_str(), 1);
    std::locale::global(std::locale(std::locale::classic(), "commas", std::locale::numeric));
    ASSERT_EQ(std::to_string(0.5), "0,500000");
    EXPECT_EQ(copy(), plain);
  }

  testing::ScratchFolder folder_;
};

TEST_F(LocaleTest, Bal) {
  ASSERT_TRUE(
      WriteBal(*GenerateScene({SceneKind::kPhotos, 5, 1200, 3000}), folder_.Path("in")).ok());
  ExpectTheSameUnderCommas([&] {
    EXPECT_TRUE(WriteBal(*ReadBal(folder_.Path("in")), folder_.Path("out")).ok());
    return folder_.Read("out");
  });
}

TEST_F(LocaleTest, G2o) {
  folder_.Write("in", "VERTEX_SE2 12345 1234.5 0.25 0\nEDGE_SE2 12345 2 1.5 0 0 1.5 0 0 1 0 1\n");
  ExpectTheSameUnderCommas([&] {
    EXPECT_TRUE(WriteG2o(*ReadG2o(folder_.Path("in")), folder_.Path("out")).ok());
    return folder_.Read("out");
  });
}

TEST_F(LocaleTest, Colmap) {
  folder_.Write("cameras.txt", "1 SIMPLE_PINHOLE 1280 720 1000.5 640.5 360.5\n");
  folder_.Write("images.txt", "1 1 0 0 0 0.5 0 0 1 a.jpg\n1200.25 7.5 12345\n");
  folder_.Write("points3D.txt", "12345 0.5 0.25 1234.5 0 0 0 0.5 1 0\n");
  ExpectTheSameUnderCommas([&] {
    EXPECT_TRUE(WriteColmap(*ReadColmap(folder_.Path()), folder_.Path("out")).ok());
    return folder_.Read("out/cameras.txt") + folder_.Read("out/images.txt") +
           folder_.Read("out/points3D.txt");
  });
}

}  // namespace
}  // namespace piazzi
