// The second part of the driver context.cjs: what is thrown, as the result's `exception`.

const sources = new Map(); // of every cell, by its name in stack traces

function quote(name, line) {
  const text = sources.get(name)?.split('\n')[line - 1];
  return text === undefined ? '' : `${name}:${line}\n${text}\n`;
}

function syntaxError(error, name) {
  const message = error.message.replace(/ \(\d+:\d+\)$/, '');
  const place = error.loc ? `${quote(name, error.loc.line)}${' '.repeat(error.loc.column)}^\n\n` : '';
  return { type: error.name, message, traceback: `${place}${error.name}: ${message}\n` };
}

function exceptionOf(error) {
  if (!util.types.isNativeError(error) && !(error instanceof Error)) {
    const message = typeof error === 'string' ? error : util.inspect(error);
    return { type: error?.constructor?.name ?? String(error), message, traceback: `Uncaught ${message}\n` };
  }
  const isOurs = (line) => line.includes(__filename) || /^\s+at .*(\bnode:|\[cell\]|<anonymous>\)$)/.test(line);
  const lines = String(error.stack ?? error).split('\n');
  const stack = lines.filter((line) => !isOurs(line)).join('\n');
  const [, name, line] = /^\s+at .*?(cell-\d+):(\d+)/m.exec(stack) ?? [];
  const type = error.name === 'Error' ? error.constructor?.name || 'Error' : String(error.name);
  return { type, message: String(error.message), traceback: `${name ? `${quote(name, line)}\n` : ''}${stack}\n` };
}

function shorten({ type, message, traceback }, limit) {
  const ends = `${traceback.slice(0, limit / 3)}\n...\n${traceback.slice(-limit / 3)}`;
  return { type, message: message.slice(0, limit), traceback: traceback.length > limit ? ends : traceback };
}
