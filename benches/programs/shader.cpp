// Compiles a long generated shader to SPIR-V with glslang, again and again.
#include <string>
#include <vector>

#include "SPIRV/GlslangToSpv.h"
#include "glslang/Public/ResourceLimits.h"
#include "glslang/Public/ShaderLang.h"

static std::string generated_shader() {
    std::string text = "#version 450\nlayout(location = 0) out vec4 colour;\nvec4 stage0(vec4 v) { return v; }\n";
    for (int stage = 1; stage <= 200; stage++)
        text += "vec4 stage" + std::to_string(stage) + "(vec4 v) { for (int i = 0; i < 4; i++) if (v.x > float(i)) " +
                "v = normalize(v.wzyx * mat4(2.0) + sin(v)); return stage" + std::to_string(stage - 1) + "(v); }\n";
    return text + "void main() { colour = stage200(gl_FragCoord); }\n";
}

int main() {
    glslang::InitializeProcess();
    const std::string text = generated_shader();
    const char *source = text.c_str();
    for (int round = 0; round < 100; round++) {
        glslang::TShader shader(EShLangFragment);
        shader.setStrings(&source, 1);
        shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_0);
        glslang::TProgram program;
        program.addShader(&shader);
        if (!shader.parse(GetDefaultResources(), 450, false, EShMsgSpvRules) || !program.link(EShMsgSpvRules))
            return 1;
        std::vector<unsigned> words;
        glslang::GlslangToSpv(*program.getIntermediate(EShLangFragment), words);
    }
}
