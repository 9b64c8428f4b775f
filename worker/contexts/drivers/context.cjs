// Runs the cells of a JavaScript context. docs/contexts.md has what it reads from the worker, and answers.
//
// A cell becomes the body of an async function, and its declarations become properties of the global object.
// So it can await, and a later cell can declare the same names again. Lines keep their numbers.
'use strict';

// Cells may declare any global, so the driver keeps its own.
const { Buffer, Error, JSON, Map, Object, Promise, Set, process } = globalThis;
const { clearInterval, setImmediate, setInterval } = require('node:timers');
const fs = require('node:fs');
const Module = require('node:module');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const util = require('node:util');
const vm = require('node:vm');

// What Node's own REPL parses with, and hears Ctrl-C by.
const acorn = require('internal/deps/acorn/acorn/dist/acorn');
const walk = require('internal/deps/acorn/acorn-walk/dist/walk');
const watchdog = process.binding('contextify');

const WORKER_FD = 3;
const INTERRUPT_POLL_MS = 20;
const HOME = os.homedir();
const HELPERS = '__sandq';
const GATE = '__sandqGate';
const globalEval = eval;
const sources = new Map(); // of every cell, by its name in stack traces

// Rewriting

function parse(code) {
  const options = { ecmaVersion: 'latest', allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
  if (/^\s*\{[^]*\}\s*$/.test(code)) {
    try {
      return { code: `(${code})`, tree: acorn.parse(`(${code})`, options) };
    } catch {
      // It is a block, not an object.
    }
  }
  return { code, tree: acorn.parse(code, { ...options, allowHashBang: true }) };
}

function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === 'Identifier') return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument];
  return parts.flatMap(namesIn);
}

const blank = (text) => text.replace(/[^\n]/g, ' ');

const [CLOSES, OPENS, REPLACES] = [0, 1, 2]; // the order of edits at one place

class Rewrite {
  constructor(source) {
    const { code, tree } = parse(source);
    this.code = code;
    this.edits = [];
    this.names = [];
    this.functions = [];
    if (code.startsWith('#!')) this.replace(0, 2, '//');
    const statements = tree.body.filter((node) => node.type !== 'EmptyStatement');
    if (statements.at(-1)?.type === 'ExpressionStatement') this.returnValue(statements.at(-1));
    for (const statement of statements) this.topLevel(statement);
    walk.ancestor(tree, this.visitors());
  }

  replace(start, end, text) {
    const lines = this.code.slice(start, end).replace(/[^\n]/g, '');
    this.edits.push({ start, end, text: text.padEnd(lines ? 0 : end - start) + lines, phase: REPLACES, order: 0 });
  }

  surround({ start, end }, before, after) {
    this.edits.push({ start, end: start, text: before, phase: OPENS, order: start - end });
    this.edits.push({ start: end, end, text: after, phase: CLOSES, order: end - start });
  }

  withoutSemicolon({ start, end }) {
    return { start, end: this.code[end - 1] === ';' ? end - 1 : end };
  }

  // A promise is waited for, unless the cell only names it or puts it away.
  returnValue(statement) {
    const keeps = ['Identifier', 'AssignmentExpression'].includes(statement.expression.type);
    const [before, after] = keeps ? ['[(', ')]'] : [`${HELPERS}.settle((`, '))'];
    this.surround(this.withoutSemicolon(statement), `;return ${before}`, after);
  }

  topLevel(node) {
    if (node.type === 'ImportDeclaration') {
      this.importDeclaration(node);
    } else if (node.type === 'ExportNamedDeclaration' && node.declaration) {
      this.replace(node.start, node.declaration.start, ';');
      this.topLevel(node.declaration);
    } else if (node.type === 'FunctionDeclaration') {
      this.names.push(node.id.name);
      this.functions.push(node);
      this.replace(node.start, node.end, ';');
    } else if (node.type === 'ClassDeclaration') {
      this.names.push(node.id.name);
      this.surround(node, `;${node.id.name}=`, ';');
    } else if (node.type === 'VariableDeclaration' && ['let', 'const'].includes(node.kind)) {
      this.variables(node, false);
    }
  }

  importDeclaration({ start, end, source, specifiers, attributes = [] }) {
    const targets = specifiers.map(({ type, local, imported }) => {
      this.names.push(local.name);
      if (type === 'ImportNamespaceSpecifier') return local.name;
      return `{${imported ? (imported.raw ?? imported.name) : 'default'}:${local.name}}`;
    });
    const options = `{with:{${attributes.map((node) => this.code.slice(node.start, node.end))}}}`;
    const loaded = `await ${GATE}(${HELPERS}.import(${source.raw},${options}))`;
    this.replace(start, end, `;[${targets}]=Array(${targets.length}).fill(${loaded});`);
  }

  variables(node, isInLoopHead) {
    const names = node.declarations.flatMap(({ id }) => namesIn(id));
    this.names.push(...names);
    this.replace(node.start, node.start + node.kind.length, isInLoopHead ? '' : '0,(');
    if (isInLoopHead) return;
    for (const declarator of node.declarations) {
      if (!declarator.init && node.kind === 'let') this.surround(declarator, '', '=void 0');
    }
    const seal = node.kind === 'const' ? `,${HELPERS}.seal(${JSON.stringify(names)})` : '';
    const span = this.withoutSemicolon(node);
    this.surround(span, '', `)${seal}${span.end === node.end ? ';' : ''}`);
  }

  visitors() {
    const outsideFunctions = (visit) => (node, ancestors) => {
      if (!ancestors.some(({ type }) => /Function|StaticBlock/.test(type))) visit(node, ancestors.at(-2));
    };
    return {
      ImportExpression: ({ start }) => this.replace(start, start + 'import'.length, `${HELPERS}.import`),
      AwaitExpression: outsideFunctions(({ start, end }) => {
        this.surround({ start: start + 'await'.length, end }, ` ${GATE}(`, ')');
      }),
      ForOfStatement: outsideFunctions((node) => {
        if (node.await) this.surround(node.body, `{await ${GATE}();`, '}');
      }),
      VariableDeclaration: outsideFunctions((node, parent) => {
        if (node.kind === 'var') this.variables(node, parent.init === node || parent.left === node);
      }),
    };
  }

  apply(edits, from, to) {
    let text = '';
    let at = from;
    for (const edit of edits) {
      text += this.code.slice(at, edit.start) + edit.text;
      at = edit.end;
    }
    return text + this.code.slice(at, to);
  }

  // Two programs: one declares the functions, which are hoisted, and the other is all the rest.
  programs() {
    const rest = new Set(this.edits.sort((a, b) => a.start - b.start || a.phase - b.phase || a.order - b.order));
    let functions = '';
    let at = 0;
    for (const { start, end } of this.functions) {
      const own = this.edits.filter((edit) => edit.start > start && edit.end < end);
      for (const edit of own) rest.delete(edit);
      functions += blank(this.code.slice(at, start)) + this.apply(own, start, end);
      at = end;
    }
    return { functions, body: this.apply(rest, 0, this.code.length) };
  }
}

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

// Describing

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

function shorten({ type, message, traceback }, room) {
  const ends = `${traceback.slice(0, room / 3)}\n...\n${traceback.slice(-room / 3)}`;
  return { type, message: message.slice(0, room), traceback: traceback.length > room ? ends : traceback };
}

// Running

const INTERRUPTED = {
  type: 'Interrupted',
  message: 'The cell was interrupted',
  traceback: 'Interrupted: The cell was interrupted\n',
};

// The watchdog is started once for good, so this only asks it, and makes it forget.
function takeInterrupt() {
  watchdog.startSigintWatchdog();
  return watchdog.stopSigintWatchdog();
}

const helpers = { import: importFromHere, seal, settle, step: null };
const stepScript = new vm.Script(`${HELPERS}.step()`, { filename: __filename });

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
    this.end({ exit_code: 1, exception: shorten(exception, Number(this.request.exception_chars)) });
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
    helpers.step = () => {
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

  // It waits a turn, so that a rejection which nothing handles still counts.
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

// Each returns how to take back what the cell has not changed itself.

function lendFolder(folder) {
  if (!folder) return () => {};
  const before = currentFolder();
  process.chdir(folder);
  const entered = currentFolder();
  return () => currentFolder() === entered && fs.existsSync(before) && process.chdir(before);
}

function lendVariable(assignment) {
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
  const loans = [];
  try {
    loans.push(lendFolder(request.cwd));
  } catch (error) {
    send({ bad_cwd: -error.errno });
    return;
  }
  loans.push(...request.env.map(lendVariable));
  prepareGlobals(request);
  running = new Cell(request, (reply) => {
    for (const takeBack of loans) takeBack();
    send(reply);
  });
  running.start();
}

function main() {
  process.execArgv = process.execArgv.filter((option) => option !== '--expose-internals');
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  Object.defineProperty(globalThis, HELPERS, { value: helpers });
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
