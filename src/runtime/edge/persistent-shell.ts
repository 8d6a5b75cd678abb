/**
 * A persistent shell is saved state, not a process. Each command restores it, and saves it at its
 * end. So output needs no markers, and neither `exit`, a timeout nor a restart can end the shell.
 */
import { fingerprintOf } from "../fingerprint.ts";

/** Holds the command's text, which quoting could push past the kernel's limit on an argument. */
export const commandVariable = "__dsec_command";

// Bash sets these itself, or would refuse to.
const ownedByBash = [
  ...["BASH*", "COMP_*", "DIRSTACK", "EPOCH*", "EUID", "FUNCNAME", "GROUPS", "HISTCMD", "LINENO"],
  ...["PIPESTATUS", "PPID", "RANDOM", "SECONDS", "SHELLOPTS", "SHLVL", "SRANDOM", "UID", "_"],
  "__dsec*",
].join("|");

const printState = `
  printf 'umask '; umask
  if [ -n "$BASH_VERSION" ]; then
    shopt -p; shopt -po pipefail; alias -p; declare -f
    compgen -v | while IFS= read -r __dsec_name; do
      case $__dsec_name in (${ownedByBash}) ;; (*) declare -p "$__dsec_name" ;; esac
    done
  else
    unset __dsec_status; set; export -p
  fi`;

function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function isVariable(name: string): boolean {
  return /^[A-Za-z_]\w*$/.test(name);
}

export interface ShellTurn {
  readonly name: string;
  /** Each user has a shell of that name, as one could not replace another's state. */
  readonly user: string;
  /** The sandbox's variables, any of which an earlier command may have unset. */
  readonly inherited: readonly string[];
  /** These two apply as `export` and `cd` would. */
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string | undefined;
}

export function shellScript({ name, user, inherited, env, cwd }: ShellTurn): string {
  // In memory, so that a full disk does not lose it.
  const file = `/dev/shm/.dsec-shell-${name}-${fingerprintOf(user).slice(0, 8)}`;
  const exports = Object.entries(env).filter(([variable]) => isVariable(variable));
  return [
    `__dsec_save() { __dsec_state=$(set +eux; ${printState}\n); umask 077`,
    `  printf '%s\\n' "$__dsec_state" >| ${file}; __dsec_save() { :; }; }`,
    `[ -z "$BASH_VERSION" ] || shopt -s expand_aliases`,
    `if [ -s ${file} ]; then`,
    `  __dsec_text=$${commandVariable}; unset ${inherited.filter(isVariable).join(" ")} OLDPWD`,
    `  command . ${file}; ${commandVariable}=$__dsec_text; __dsec_text=\${OLDPWD-}`,
    `  cd "$PWD"; OLDPWD=$__dsec_text; unset __dsec_text`,
    `fi 2>/dev/null`,
    ...exports.map(([variable, value]) => `export ${variable}=${quote(value)}`),
    ...(cwd === undefined ? [] : [`cd ${quote(cwd)} || exit`]),
    `trap '{ __dsec_save; } 2>/dev/null' EXIT`,
    `eval "unset ${commandVariable}; $${commandVariable}"`,
    // The command may have replaced the trap.
    `{ __dsec_status=$?; __dsec_save; } 2>/dev/null; exit $__dsec_status`,
  ].join("\n");
}
