// Compiles the CUDA source on standard input with NVRTC, which needs no GPU, and prints the PTX.
// The arguments are NVRTC's options. Any message from NVRTC, even a warning, is a failure.

#include <iostream>
#include <iterator>
#include <string>

#include <nvrtc.h>

int main(int count, char** arguments) {
    const std::string source(std::istreambuf_iterator<char>(std::cin), {});
    nvrtcProgram program;
    nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
    const nvrtcResult result = nvrtcCompileProgram(program, count - 1, arguments + 1);

    // Both sizes count a final zero.
    size_t size = 1;
    nvrtcGetProgramLogSize(program, &size);
    if (result != NVRTC_SUCCESS || size > 1) {
        std::string log(size, 0);
        nvrtcGetProgramLog(program, log.data());
        std::cerr << nvrtcGetErrorString(result) << '\n' << log.c_str();
        return 1;
    }

    nvrtcGetPTXSize(program, &size);
    std::string ptx(size, 0);
    nvrtcGetPTX(program, ptx.data());
    std::cout << ptx.c_str();
}
