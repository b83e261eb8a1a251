/* Builds chains of arithmetic, then optimises and compiles them with LLVM. Every target is linked in. */
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

static void add_chain(LLVMModuleRef module, LLVMBuilderRef builder, unsigned seed) {
    LLVMTypeRef word = LLVMInt64Type();
    LLVMValueRef function = LLVMAddFunction(module, "chain", LLVMFunctionType(word, &word, 1, 0));
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlock(function, ""));
    LLVMValueRef value = LLVMGetParam(function, 0);
    for (unsigned link = 1; link < 60; link++) {
        LLVMValueRef scaled = LLVMBuildMul(builder, value, LLVMConstInt(word, seed + link, 0), "");
        value = LLVMBuildXor(builder, scaled, LLVMBuildLShr(builder, value, LLVMConstInt(word, link, 0), ""), "");
    }
    LLVMBuildRet(builder, value);
}

int main(void) {
    LLVMInitializeAllTargetInfos(), LLVMInitializeAllTargets(), LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters(), LLVMInitializeAllAsmParsers(), LLVMInitializeAllDisassemblers();
    char *triple = LLVMGetDefaultTargetTriple(), *error;
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(triple, &target, &error))
        return 1;
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMModuleRef module = LLVMModuleCreateWithName("chains");
    LLVMBuilderRef builder = LLVMCreateBuilder();
    for (unsigned seed = 0; seed < 500; seed++)
        add_chain(module, builder, seed);
    LLVMMemoryBufferRef object;
    return LLVMRunPasses(module, "default<O2>", machine, LLVMCreatePassBuilderOptions()) ||
           LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &error, &object);
}
