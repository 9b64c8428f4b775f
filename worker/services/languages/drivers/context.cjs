// Runs the cells of a JavaScript context. docs/reference/sessions.md has its protocol with the worker.
//
// The driver is one module: context_rewrite.cjs, context_errors.cjs and this file, joined in that order.

// Cells may declare any global, so the driver keeps its own.
const { Buffer, Error, JSON, Number, Object, Promise, Set, String, TypeError, process } = globalThis;
const { clearInterval, setImmediate, setInterval } = require('node:timers');
const fs = require('node:fs');
const Module = require('node:module');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const util = require('node:util');
const vm = require('node:vm');

// Node's own REPL uses this to notice Ctrl-C.
const watchdog = process.binding('contextify');

const WORKER_FD = 3;
const INTERRUPT_POLL_MS = 20;
const HOME = os.homedir();
const globalEval = eval;

// What rewritten code calls

const redefine = (name, how) => Object.defineProperty(globalThis, name, { configurable: true, ...how });

function declare(name) {
  redefine(name, { value: globalThis[name], writable: true, enumerable: true });
}

function seal(names) {
  for (const name of names) {
    const value = globalThis[name];
    const set = () => {
      const error = new TypeError('Assignment to constant variable.');
      Error.captureStackTrace(error, set);
      throw error;
    };
    redefine(name, { get: () => value, set });
  }
}

const settle = (value) => (util.types.isPromise(value) ? value.then((result) => [result]) : [value]);

function currentFolder() {
  try {
    return process.cwd();
  } catch {
    return HOME;
  }
}

const packageOf = (specifier) => /^(?:@[^/]+\/)?[^./#][^/:]*(?=\/|$)/.exec(specifier)?.[0];

// Node's import has no NODE_PATH, so an installed package is imported from the home folder.
function importFromHere(specifier, options) {
  const name = packageOf(String(specifier));
  const has = (folder) => fs.existsSync(path.join(folder, 'node_modules', name));
  const file = path.join(name && !has('.') && has(HOME) ? HOME : currentFolder(), '[cell]');
  const importer = new Module(file);
  importer._compile('module.exports = (specifier, options) => import(specifier, options);', file);
  return importer.exports(specifier, options);
}

// Node remembers where it found no package.json, and would miss a package that is installed later.
function searchOnlyWherePackagesAre() {
  const findPath = Module._findPath;
  Module._findPath = (request, folders, ...others) => {
    const name = packageOf(request);
    const has = (folder) => ['', '.js', '.json', '.node'].some((end) => fs.existsSync(`${folder}/${name}${end}`));
    return findPath(request, name && folders ? folders.filter(has) : folders, ...others);
  };
}

// Running

const INTERRUPTED = {
  type: 'Interrupted',
  message: 'The cell was interrupted',
  traceback: 'Interrupted: The cell was interrupted\n',
};

// main() keeps the watchdog running, so this only reads and clears its pending SIGINT.
function takeInterrupt() {
  watchdog.startSigintWatchdog();
  return watchdog.stopSigintWatchdog();
}

const cellApi = { import: importFromHere, seal, settle, step: null };
const stepScript = new vm.Script(`${CELL_API}.step()`, { filename: __filename });

class Cell {
  constructor(request, done) {
    this.request = request;
    this.done = done;
    this.name = `cell-${request.number}`;
    this.hasEnded = false;
    this.isGuarded = false;
    takeInterrupt();
    this.poll = setInterval(() => takeInterrupt() && this.fail(INTERRUPTED), INTERRUPT_POLL_MS);
  }

  end(reply) {
    if (this.hasEnded) return;
    this.hasEnded = true;
    clearInterval(this.poll);
    setImmediate(this.done, reply);
  }

  fail(exception) {
    this.end({
      exit_code: 1,
      exception: shorten(exception, Number(this.request.exception_chars)),
      out_of_memory: exception.type === 'RangeError' && exception.message === 'Array buffer allocation failed',
    });
  }

  throw(error) {
    try {
      this.fail(exceptionOf(error));
    } catch {
      this.fail({ type: 'Error', message: 'What was thrown cannot be described', traceback: '' });
    }
  }

  // Runs `step`, and the promise jobs that follow from it, so that SIGINT can break in.
  guard(step) {
    if (takeInterrupt()) this.fail(INTERRUPTED);
    if (this.hasEnded) return;
    cellApi.step = () => {
      step();
      process._tickCallback();
    };
    this.isGuarded = true;
    try {
      stepScript.runInThisContext({ breakOnSigint: true, displayErrors: false });
    } catch (error) {
      if (error?.code !== 'ERR_SCRIPT_EXECUTION_INTERRUPTED') throw error;
      this.fail(INTERRUPTED);
    } finally {
      this.isGuarded = false;
    }
  }

  // Every top-level await passes here: the cell goes on under guard, or not at all once it has ended.
  gate(awaited) {
    const resume = (how) => (outcome) => {
      if (this.isGuarded && !this.hasEnded) how(outcome);
      else setImmediate(() => this.guard(() => how(outcome)));
    };
    return new Promise((resolve, reject) => Promise.resolve(awaited).then(resume(resolve), resume(reject)));
  }

  compile() {
    const rewrite = new Rewrite(sources.get(this.name));
    const { functions, body } = rewrite.programs();
    const options = { filename: this.name, lineOffset: -1, displayErrors: false };
    const run = vm.runInThisContext(`async (${GATE}) => {\n${body}\n}`, options);
    rewrite.names.forEach(declare);
    // Unlike a script's, the declarations of an eval can be replaced.
    if (functions) globalEval(`${functions}\n//# sourceURL=${this.name}`);
    return run;
  }

  // This waits one turn of the event loop, so that a rejection which nothing handles still counts.
  succeed([value] = []) {
    const text = value === undefined ? null : util.inspect(value).slice(0, Number(this.request.value_bytes) + 1);
    setImmediate(() => this.end({ exit_code: 0, value: text }));
  }

  start() {
    sources.set(this.name, this.request.code.join('\0'));
    let run;
    try {
      run = this.compile();
    } catch (error) {
      this.fail(syntaxError(error, this.name));
      return;
    }
    this.guard(() => {
      run((awaited) => this.gate(awaited))
        .then((values) => this.succeed(values))
        .catch((error) => this.throw(error));
    });
  }
}

// These two return a function that restores what the cell has not changed itself.

function overrideFolder(folder) {
  if (!folder) return () => {};
  const before = currentFolder();
  process.chdir(folder);
  const entered = currentFolder();
  return () => currentFolder() === entered && fs.existsSync(before) && process.chdir(before);
}

function overrideVariable(assignment) {
  const [name, value] = splitPair(assignment);
  const before = process.env[name];
  process.env[name] = value;
  return () => {
    if (process.env[name] !== value) return;
    if (before === undefined) delete process.env[name];
    else process.env[name] = before;
  };
}

function splitPair(text) {
  const at = text.indexOf('=');
  return [text.slice(0, at), text.slice(at + 1)];
}

function parseRequest(text) {
  const request = { code: [], arg: [], env: [] };
  for (const [key, value] of text.split('\0').map(splitPair)) {
    if (key in request) request[key].push(value);
    else request[key] = value;
  }
  return request;
}

let ownRequire;

function prepareGlobals(request) {
  if (request.path) process.env.PATH = request.path + (process.env.PATH ?? '');
  process.argv = [process.execPath, '', ...request.arg];
  let stdin;
  const get = () => (stdin ??= fs.createReadStream(null, { fd: 0, autoClose: false }));
  Object.defineProperty(process, 'stdin', { configurable: true, get });
  if (globalThis.require !== ownRequire) return;
  const module = new Module(path.join(currentFolder(), '[cell]'));
  ownRequire = Module.createRequire(module.id);
  const names = { module, exports: module.exports, require: ownRequire, __dirname: module.path, __filename: module.id };
  for (const [name, value] of Object.entries(names)) redefine(name, { value, writable: true });
}

const worker = new net.Socket({ fd: WORKER_FD });
let running = null;

function send(reply) {
  worker.write(`${JSON.stringify(reply)}\n`);
}

function serve(request) {
  const restorers = [];
  try {
    restorers.push(overrideFolder(request.cwd));
  } catch (error) {
    send({ bad_cwd: -error.errno });
    return;
  }
  restorers.push(...request.env.map(overrideVariable));
  prepareGlobals(request);
  running = new Cell(request, (reply) => {
    for (const restore of restorers) restore();
    send(reply);
  });
  running.start();
}

function main() {
  process.execArgv = process.execArgv.filter((option) => option !== '--expose-internals');
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  Object.defineProperty(globalThis, CELL_API, { value: cellApi });
  searchOnlyWherePackagesAre();
  watchdog.startSigintWatchdog();
  process.on('uncaughtException', (error) => running?.throw(error));
  process.on('unhandledRejection', (error) => running?.throw(error));

  let received = Buffer.alloc(0);
  worker.on('end', () => process.exit());
  worker.on('data', (bytes) => {
    received = Buffer.concat([received, bytes]);
    if (received.at(-1) !== 0 || received.at(-2) !== 0) return;
    const request = parseRequest(received.subarray(0, -2).toString());
    received = Buffer.alloc(0);
    worker.write('\n', () => setImmediate(serve, request));
  });
  send({});
}

main();
