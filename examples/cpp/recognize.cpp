// Judge 8-bit PGM chips with a sar-edge model: recognize model.onnx chip.pgm...
// Prints path, decision, best class and score, separated by tabs.
//
// Normalisation and the score are in the graph, and the classes and the threshold are in the
// file's metadata. That leaves the caller a centre crop and one comparison.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int kBestClass = 0, kScore = 3;  // Columns of the output "summary".
constexpr int kLongestSide = 1024;

std::vector<float> read_centre(const char* path, int side) {
  std::ifstream file(path, std::ios::binary);
  std::string magic;
  int width = 0, height = 0, white = 0;
  file >> magic >> width >> height >> white;
  file.get();
  if (!file || magic != "P5" || white != 255) throw std::runtime_error("not an 8-bit binary PGM");
  if (std::min(width, height) < side || std::max(width, height) > kLongestSide)
    throw std::runtime_error("smaller than the model's input, or too large for a chip");
  std::vector<unsigned char> pixels(width * height);
  if (!file.read(reinterpret_cast<char*>(pixels.data()), pixels.size()))
    throw std::runtime_error("cut short");

  std::vector<float> chip;
  for (int row = 0; row < side; ++row) {
    auto start = pixels.begin() + ((height - side) / 2 + row) * width + (width - side) / 2;
    chip.insert(chip.end(), start, start + side);
  }
  auto [darkest, brightest] = std::minmax_element(chip.begin(), chip.end());
  if (*darkest == *brightest) throw std::runtime_error("blank");
  return chip;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: recognize model.onnx chip.pgm...");
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, argv[1], options);

  Ort::AllocatorWithDefaultOptions allocator;
  auto text = session.GetModelMetadata().LookupCustomMetadataMapAllocated("sar_edge", allocator);
  if (!text) throw std::runtime_error("the model has no sar-edge description");
  const auto description = nlohmann::json::parse(text.get());
  const auto& input = description.at("chip");
  if (description.at("format_version") > 2)
    throw std::runtime_error("this example reads formats 1 and 2");
  if (!description.at("batch").is_null() || input.at("fit") != "crop" ||
      input.at("scale") != "amplitude" || input.value("bands", 1) != 1)
    throw std::runtime_error("this example needs a dynamic batch, a crop and one amplitude band");
  // Format 1 lacks this field. Its INT8 weights overflow the fast kernels of x86 without VNNI.
  if (description.value("saturates", description.at("precision") == "int8")) {
    options.AddConfigEntry("session.x64quantprecision", "1");
    session = Ort::Session(environment, argv[1], options);
  }
  const int side = input.at("size");
  const double threshold = description.at("threshold").at("value");

  const std::array<int64_t, 4> shape{1, 1, side, side};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const char *input_name = "chip", *output_name = "summary";
  int status = 0;
  for (int index = 2; index < argc; ++index) try {
    auto chip = read_centre(argv[index], side);
    auto tensor = Ort::Value::CreateTensor(memory, chip.data(), chip.size(), shape.data(), 4);
    auto outputs = session.Run(Ort::RunOptions{}, &input_name, &tensor, 1, &output_name, 1);
    const float* summary = outputs[0].GetTensorData<float>();
    if (!std::isfinite(summary[kScore])) throw std::runtime_error("no finite score");
    const std::string name = description.at("classes").at(static_cast<size_t>(summary[kBestClass]));
    std::printf("%s\t%s\t%s\t%.9g\n", argv[index],
                summary[kScore] >= threshold ? "known" : "unknown", name.c_str(), summary[kScore]);
  } catch (const std::runtime_error& error) {
    std::printf("%s\tinvalid\t%s\n", argv[index], error.what());
    status = 1;
  }
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
