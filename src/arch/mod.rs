//! All that knows a register or an instruction.
