// The first part of the driver context.cjs: how a cell is rewritten.
//
// A cell becomes the body of an async function, and its declarations become properties of the global object.
// So it can await, and a later cell can declare the same names again. Lines keep their numbers.
'use strict';

// Node's own REPL parses with these.
const acorn = require('internal/deps/acorn/acorn/dist/acorn');
const walk = require('internal/deps/acorn/acorn-walk/dist/walk');

// The names by which rewritten code calls the driver.
const CELL_API = '__sandq';
const GATE = '__sandqGate';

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

  // A promise is waited for, unless the cell only names it or assigns it.
  returnValue(statement) {
    const keeps = ['Identifier', 'AssignmentExpression'].includes(statement.expression.type);
    const [before, after] = keeps ? ['[(', ')]'] : [`${CELL_API}.settle((`, '))'];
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
    const loaded = `await ${GATE}(${CELL_API}.import(${source.raw},${options}))`;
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
    const seal = node.kind === 'const' ? `,${CELL_API}.seal(${JSON.stringify(names)})` : '';
    const span = this.withoutSemicolon(node);
    this.surround(span, '', `)${seal}${span.end === node.end ? ';' : ''}`);
  }

  visitors() {
    const outsideFunctions = (visit) => (node, ancestors) => {
      if (!ancestors.some(({ type }) => /Function|StaticBlock/.test(type))) visit(node, ancestors.at(-2));
    };
    return {
      ImportExpression: ({ start }) => this.replace(start, start + 'import'.length, `${CELL_API}.import`),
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
