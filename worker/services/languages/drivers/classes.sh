#!/bin/sh
# usage: classes.sh CACHE
#
# Makes an archive for class-data sharing, of the classes that javac and a typical program load: parsed,
# verified and ready to be mapped.
set -eu

cat >Main.java <<'END'
import java.io.*;
import java.math.*;
import java.util.*;
import java.util.function.*;
import java.util.stream.*;

public class Main {
    enum Colour { RED, GREEN }

    static class Pair<T extends Comparable<T>> implements Comparable<Pair<T>> {
        final T key;
        Pair(T key) { this.key = key; }
        @Override public int compareTo(Pair<T> other) { return key.compareTo(other.key); }
    }

    public static void main(String[] args) throws Exception {
        List<Integer> numbers = new ArrayList<>(Arrays.asList(3, 1, 2));
        numbers.sort(Comparator.comparing(Integer::intValue).reversed());
        Map<String, Long> counts = new TreeMap<>();
        for (int number : numbers)
            counts.merge("n" + number, 1L, Long::sum);
        Queue<Pair<Double>> queue = new PriorityQueue<>();
        queue.add(new Pair<>(Math.sqrt(new Scanner("2").nextInt())));
        Supplier<Optional<Integer>> largest = () -> new HashSet<>(numbers).stream().max(Integer::compare);
        switch (Colour.values()[args.length]) {
            case RED: assert !queue.isEmpty(); break;
            default: throw new AssertionError();
        }
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
             PrintWriter out = new PrintWriter(new BufferedWriter(new OutputStreamWriter(System.out)))) {
            out.println(in.readLine() + ' ' + largest.get() + new StringTokenizer("a b").nextToken());
            out.println(numbers.stream().filter(n -> n > 1).map(String::valueOf).collect(Collectors.toList()));
            out.println(IntStream.range(0, 3).boxed().sorted().mapToInt(n -> n).sum() + " " + counts);
            out.println(Stream.of("a  b".split(" +")).collect(Collectors.joining(",")));
            out.printf("%.2f %s%n", queue.poll().key, new BigDecimal(BigInteger.TEN.pow(20)));
        }
    }
}
END

javac -J-XX:DumpLoadedClassList=javac.list -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -proc:none Main.java
java -XX:DumpLoadedClassList=java.list -XX:TieredStopAtLevel=1 Main </dev/null

# Each list numbers its classes from 0. An archive must name no class path, or jobs would need the same.
sed -e 's/ id: .*//' -e '/Main/d' javac.list java.list | awk '!seen[$0]++' >classes.list
mkdir empty && cd empty
java -Xshare:dump -Xmx256m -XX:SharedClassListFile=../classes.list -XX:SharedArchiveFile="$1/classes.jsa"
